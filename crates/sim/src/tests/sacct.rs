//! The output of Slurm's `sacct`. The rows are made up, in the forms that Slurm prints.

use berth_api::capacity::CapacityCheck::Free;
use serde_json::{Value, json};

use super::nodes::{replay, scenario};
use crate::{Outcome, Report};

const NODES: &str = "sn,cpu_milli,memory_mib,gpu,model\nn1,32000,262144,4,A100\nn2,32000,262144,4,V100\n";
const HEADER: &str = "JobID|JobName|Submit|Eligible|Start|End|Elapsed|Timelimit|State|AllocTRES|ReqTRES";
const SMALL: &str = "billing=1,cpu=1,mem=1000M,node=1";

/// A row for a job that ran from 08:00 to 09:00, with the given cells replaced.
fn row(id: &str, changes: &[(&str, &str)]) -> String {
    let (eight, nine) = ("2025-03-03T08:00:00", "2025-03-03T09:00:00");
    let cells = [id, "train", eight, eight, eight, nine, "01:00:00", "UNLIMITED", "COMPLETED", SMALL, SMALL];
    let cell = |(column, cell)| changes.iter().find(|(name, _)| *name == column).map_or(cell, |(_, value)| *value);
    Vec::from_iter(HEADER.split('|').zip(cells).map(cell)).join("|") + "\n"
}

fn run(rows: &[String]) -> Report {
    replay(NODES, &format!("{HEADER}\n{}", rows.concat()), Free).unwrap()
}

fn refusal(text: &str) -> String {
    replay(NODES, text, Free).unwrap_err()
}

/// Each Workload's name, with its start and end in minutes.
fn spans(report: &Report) -> Vec<(&str, [i64; 2])> {
    report.workloads.iter().map(|job| (&*job.name, job.last_run().unwrap().map(|at| at.0 / 60_000))).collect()
}

/// The peak use of CPUs, memory and GPUs.
fn peaks(report: &Report) -> Vec<&str> {
    let peak = |name: &str| &*report.queues[0].resources.iter().find(|used| *used.resource == *name).unwrap().peak;
    ["cpu", "memory", "nvidia.com/gpu"].map(peak).to_vec()
}

#[test]
fn steps_are_part_of_their_job_and_each_task_of_an_array_is_a_job() {
    let report = run(&["1", "1.batch", "1.extern", "1.0", "2_0", "2_0.batch", "2_1"].map(|id| row(id, &[])));
    assert_eq!(spans(&report), [("job-1", [0, 60]), ("job-2_0", [0, 60]), ("job-2_1", [0, 60])]);
    assert_eq!(report.summary.skipped_trace_rows, 0);
}

#[test]
fn the_components_of_a_heterogeneous_job_are_one_workload() {
    let gpus = [("AllocTRES", "cpu=4,gres/gpu=2,mem=1000M,node=1")];
    let report = run(&[row("6+0", &[]), row("6+0.0", &[]), row("6+1", &gpus), row("6+2", &[])]);
    assert_eq!((spans(&report), report.workloads[0].pods), (vec![("job-6", [0, 60])], 3));
    assert_eq!(peaks(&report), ["6", "3000Mi", "2"]);
}

#[test]
fn a_job_has_a_pod_on_each_node_and_keeps_its_totals() {
    for (tres, pods, totals) in [
        (
            "billing=9,cpu=4,gres/gpu:a100=2,gres/gpu=2,gres/gpumem=80G,gres/gpuutil=99,mem=16G,node=1",
            1,
            ["4", "16Gi", "2"],
        ),
        ("cpu=4,gres/gpu:a100=2,gres/gpu:v100=1,mem=1.50G,node=1", 1, ["4", "1536Mi", "3"]),
        ("cpu=5,energy=12345,gres/gpu=7,mem=0.25T,node=2", 2, ["5", "256Gi", "7"]),
        ("cpu=2,mem=2097152K", 1, ["2", "2Gi", "0"]),
    ] {
        let report = run(&[row("1", &[("AllocTRES", tres)])]);
        assert_eq!((report.workloads[0].pods, peaks(&report)), (pods, totals.to_vec()), "{tres}");
    }
}

#[test]
fn a_job_is_held_to_a_type_of_gpu_only_if_it_asked_for_one_that_the_nodes_have() {
    let rows = |asked| {
        let changes = [("AllocTRES", "cpu=1,gres/gpu:a100=4,gres/gpu=4,node=1"), ("ReqTRES", asked)];
        [row("1", &changes), row("2", &changes)]
    };
    assert_eq!(spans(&run(&rows("cpu=1,gres/gpu:a100=4,gres/gpu=4")))[1].1, [60, 120]);
    assert_eq!(spans(&run(&rows("cpu=1,gres/gpu=4")))[1].1, [0, 60]);
    let unknown = rows("cpu=1,gres/gpu:ampere=4");
    assert_eq!(spans(&run(&unknown))[1].1, [0, 60]);
    let warnings = scenario("", NODES, &format!("{HEADER}\n{}", unknown.concat()), Free).unwrap().warnings;
    assert!(warnings[0].ends_with("so those jobs take any GPU"), "{warnings:?}");
}

#[test]
fn a_job_arrives_when_it_is_eligible_and_runs_for_its_elapsed_time_within_its_limit() {
    let report = run(&[
        row("1", &[("Elapsed", "1-02:03:00"), ("Timelimit", "2-00:00:00")]),
        row("2", &[("Elapsed", "05:00"), ("Timelimit", "Partition_Limit")]),
        row("3", &[("Elapsed", "00:10:19"), ("Timelimit", "00:10:00"), ("State", "TIMEOUT")]),
        row("4", &[("Eligible", "2025-03-03T08:30:00"), ("State", "CANCELLED by 1001")]),
    ]);
    assert_eq!(spans(&report), [("job-1", [0, 1563]), ("job-2", [0, 5]), ("job-3", [0, 10]), ("job-4", [30, 90])]);
    assert_eq!(report.workloads[2].outcome, Outcome::OutOfTime);
}

#[test]
fn jobs_that_never_started_are_counted_and_one_that_runs_keeps_its_time_so_far() {
    let unplaced = |id, start, end, state| {
        row(id, &[("Start", start), ("End", end), ("State", state), ("Elapsed", "00:00:00"), ("AllocTRES", "")])
    };
    let report = run(&[
        unplaced("1_[4-100%4]", "Unknown", "Unknown", "PENDING"),
        unplaced("2", "None", "2025-03-03T09:00:00", "CANCELLED by 0"),
        unplaced("3", "2025-03-03T09:00:00", "2025-03-03T09:00:00", "CANCELLED by 0"),
        row("4", &[("End", "Unknown"), ("State", "RUNNING"), ("Elapsed", "00:20:00")]),
    ]);
    assert_eq!((spans(&report), report.summary.skipped_trace_rows), (vec![("job-4", [0, 20])], 3));
}

#[test]
fn each_run_of_a_requeued_job_counts_but_a_run_in_two_outputs_counts_once() {
    let again = "2025-03-03T10:00:00";
    let second_run =
        |end, elapsed| row("7", &[("Submit", again), ("Start", again), ("End", end), ("Elapsed", elapsed)]);
    let report = run(&[
        row("7", &[("State", "REQUEUED")]),
        second_run("Unknown", "00:10:00"),
        format!("{HEADER}\n"),
        second_run("2025-03-03T10:30:00", "00:30:00"),
    ]);
    assert_eq!(spans(&report), [("job-7", [0, 60]), ("job-7-2", [120, 150])]);
}

#[test]
fn the_same_job_reads_the_same_from_any_choice_of_columns() {
    let result = |text: &str| -> Value { json!(replay(NODES, text, Free).unwrap()) };
    let tres = "cpu=4,mem=16G,node=2";
    let usual = format!("{HEADER}\n{}", row("1", &[("AllocTRES", tres), ("Timelimit", "00:30:00")]));
    for text in [
        usual.replace('\n', "|\n"),
        usual.replace("train", "a|b || \"c"),
        format!("JobID,Submit,Elapsed,Timelimit,ReqTRES\n1,2025-03-03 08:00,1:00:00,0:30:00,\"{tres}\"\n"),
        format!("AllocTRES|End|Start|Submit|TimelimitRaw|JobIDRaw\n{tres}|1741000000|1740996400|1740990000|30|1\n"),
        "JobID|Submit|ElapsedRaw|TimelimitRaw|NCPUS|NNodes|ReqMem\n1|1740990000|3600|30|4|2|16G\n".to_owned(),
        "JobID|Submit|ElapsedRaw|TimelimitRaw|AllocCPUS|AllocNodes|ReqMem\n1|1740990000|3600|30|4|2|4Gc\n".to_owned(),
        "JobID|Submit|ElapsedRaw|TimelimitRaw|ReqCPUS|ReqNodes|ReqMem\n1|1740990000|3600|30|4|2|8192Mn\n".to_owned(),
    ] {
        assert_eq!(result(&text), result(&usual), "{text}");
    }
}

#[test]
fn output_that_cannot_be_replayed_is_refused_with_the_command_to_run() {
    for (text, cause) in [
        ("JobID|JobName|Partition|Account|AllocCPUS|State|ExitCode\n", "there is no column Submit"),
        ("JobID      JobName  AllocCPUS  State\n------ ---------- ---------- ------\n", "separated by spaces"),
        (&row("1", &[]), "no header"),
    ] {
        let refusal = refusal(text);
        assert!(refusal.contains(cause) && refusal.contains("run sacct --parsable2 --format"), "{refusal}");
    }
}

#[test]
fn a_row_that_makes_no_sense_is_refused_with_its_line() {
    for (column, value, cause) in [
        ("JobID", "Total", "JobID: \"Total\" is not the id of a Slurm job"),
        ("JobName", "two\nlines", "a job has a line break or | in JobName"),
        ("Elapsed", "0.0416", "Elapsed: \"0.0416\" is not a duration"),
        ("Submit", "Ystday 08:00", "Submit: \"Ystday 08:00\" is not a time"),
        ("AllocTRES", "billing=1+", "has no CPUs"),
        ("AllocTRES", "cpu=1,mem=lots", "has \"mem=lots\", whose amount is not an amount of memory"),
    ] {
        let refusal = refusal(&format!("{HEADER}\n{}", row("1", &[(column, value)])));
        assert!(refusal.starts_with("pods.csv:2: ") && refusal.contains(cause), "{refusal}");
    }
    let two_texts = format!("{HEADER}|Comment\n{}|x\n", row("1", &[("JobName", "a|b")]).trim_end());
    assert!(refusal(&two_texts).contains("| in JobName, Comment"));
}
