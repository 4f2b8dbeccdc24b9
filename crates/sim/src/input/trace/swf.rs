//! Reads logs in the Standard Workload Format (SWF) of the Parallel Workloads Archive.

use berth_engine::Time;
use berth_model::intake::submitter;

use super::lines::{Lines, quoted};
use super::{Builder, Job, Pods, Run};

const FIELDS: usize = 18;

pub(super) fn has_swf_extension(name: &str) -> bool {
    name.to_ascii_lowercase().trim_end_matches(".gz").ends_with(".swf")
}

/// Whether the line looks like an SWF row, even a malformed one. A row of a pod table has fewer numbers.
pub(super) fn is_row(line: &str) -> bool {
    fields(line).filter(|field| field.parse::<f64>().is_ok()).count() > FIELDS * 2 / 3
}

fn fields(line: &str) -> impl Iterator<Item = &str> {
    let data = line.split([';', '#']).next().unwrap_or_default();
    data.split(|c: char| c.is_whitespace() || c == ',').filter(|field| !field.is_empty())
}

pub(super) fn read(lines: &mut Lines, builder: &mut Builder) {
    while lines.advance() {
        let (line, fields) = (lines.number(), Vec::from_iter(fields(lines.text())));
        if fields.is_empty() {
            continue;
        }
        match job(&fields, line, builder) {
            Ok(Some(job)) => builder.add(lines, job),
            Ok(None) => {}
            Err(problem) => lines.refuse(line, problem),
        }
    }
}

/// One pod of one CPU for each processor. None if the row is skipped.
fn job(fields: &[&str], line: usize, builder: &mut Builder) -> Result<Option<Job>, String> {
    if fields.len() != FIELDS {
        return Err(format!(
            "has {} field(s), beginning with {}; a row has {FIELDS} numbers with spaces between them, -1 for what is \
             not known, and ; begins a comment",
            fields.len(),
            quoted(fields[0])
        ));
    }
    // Fields count from 1, as in the format's description.
    let refusal = |field: usize, meaning: &str, why: &str| {
        format!("field {field} ({meaning}): {} {why}", quoted(fields[field - 1]))
    };
    // -1 means that the value is not known.
    let number = |field: usize, meaning: &str| match fields[field - 1].parse::<f64>() {
        Ok(-1.0) => Ok(None),
        Ok(number) if (0.0..=i32::MAX.into()).contains(&number) => Ok(Some(number)),
        _ => Err(refusal(field, meaning, &format!("is not -1 or a number from 0 to {}", i32::MAX))),
    };
    let positive = |field, meaning| {
        number(field, meaning).map(|number| number.map(|number| number.ceil() as u32).filter(|whole| *whole > 0))
    };
    let (serial, limit_seconds) = (positive(1, "job number")?, positive(9, "requested time")?);
    let size = positive(8, "requested processors")?.or(positive(5, "allocated processors")?);
    if let Some((field, text)) = (1..).zip(fields).find(|(_, text)| text.parse::<f64>().is_err()) {
        return Err(format!("field {field}: {} is not a number; write -1 for what is not known", quoted(text)));
    }
    let reason = match (positive(11, "status")?, number(2, "submit time")?, number(4, "run time")?, size) {
        (Some(5), ..) => "cancelled",
        // These states mark one part of a run. Another row covers the whole job.
        (Some(2..=4), ..) => "for a part of a run",
        (_, None, ..) => "without a submit time",
        (_, _, None, _) => "without a run time",
        (.., None) => "without a size",
        (_, Some(submitted), Some(run), Some(count)) => {
            let [submitted, run] = [submitted, run].map(|seconds| (seconds * 1000.0).round() as Time);
            return Ok(Some(Job {
                line,
                name: format!("job-{}", serial.unwrap_or(0)).into(),
                at: builder.timeline.number(submitted, line).map_err(|why| refusal(2, "submit time", &why))?,
                run: Run::Ended(run),
                limit_seconds,
                submitter: Some(fields[11]).filter(|user| *user != "-1").map_or(0, submitter),
                pods: builder.shared(&[Pods { count, cpu_milli: 1000, ..Pods::default() }]),
            }));
        }
    };
    builder.skip(reason);
    Ok(None)
}
