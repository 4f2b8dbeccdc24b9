//! `berth simulate` with traces, `--compare` and `--report`.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use flate2::write::GzEncoder;
use serde_json::Value;

#[test]
fn two_policies_are_compared_on_a_packed_log_and_names_stay_text_on_the_page() {
    let (folder, example) =
        (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/backfill"));
    let [log, other, page] = ["jobs.SWF.gz", "<i>easy.yaml", "out.html"].map(|name| folder.path().join(name));
    let mut packer = GzEncoder::new(std::fs::File::create(&log).unwrap(), flate2::Compression::fast());
    packer.write_all(&std::fs::read(example.join("jobs.swf")).unwrap()).and_then(|()| packer.try_finish()).unwrap();
    std::fs::copy(example.join("easy.yaml"), &other).unwrap();
    let simulate = |format: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_berth"));
        command.arg("simulate").arg(example.join("queues.yaml")).args(["-o", format]);
        let output =
            command.arg("--trace").arg(&log).arg("--compare").arg(&other).arg("--report").arg(&page).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let runs: Value = serde_json::from_str(&simulate("json")).unwrap();
    let start_of_wide = |run: usize| runs["runs"][run]["workloads"][1]["started_seconds"].as_i64();
    assert_eq!([start_of_wide(0), start_of_wide(1)], [Some(21_400), Some(3600)]);
    assert!(
        simulate("table").lines().any(|row| row.starts_with("33–64") && row.contains("5h55m") && row.contains(" 59m"))
    );
    let page = std::fs::read_to_string(page).unwrap();
    assert!(page.contains("&lt;i&gt;easy.yaml") && page.contains("default/job-2"));
    assert!(!["<i>", "<script", "http:", "https:"].iter().any(|foreign| page.contains(foreign)));
}

/// Runs `berth simulate` in `examples/backfill`. Returns its standard output, or on failure its standard error.
fn simulate(arguments: &str, input: &[u8]) -> Result<String, String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_berth"));
    command.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/backfill"));
    let output = command.arg("simulate").args(arguments.split(' ')).stdin(file.reopen().unwrap()).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn a_trace_may_come_from_standard_input_in_utf_16() {
    let log = format!("\u{feff}{}", include_str!("../../../../examples/backfill/jobs.swf"));
    let piped = simulate("queues.yaml --trace -", &Vec::from_iter(log.encode_utf16().flat_map(u16::to_le_bytes)));
    assert_eq!(piped.unwrap(), simulate("queues.yaml --trace jobs.swf", b"").unwrap());
    assert!(simulate("- --trace -", b"").unwrap_err().contains("- is given twice"));
}

#[test]
fn a_second_file_for_one_flag_is_refused() {
    for flag in ["--trace", "--nodes", "--compare"] {
        let refusal = simulate(&format!("queues.yaml {flag} a {flag} b"), b"").unwrap_err();
        assert!(refusal.contains(&format!("{flag} is given 2 times")), "{refusal}");
    }
    for command in
        ["manifests --config a --config b", "sandbox --config a --config b", "uninstall --to-kueue -f a -f b"]
    {
        let output = Command::new(env!("CARGO_BIN_EXE_berth")).args(command.split(' ')).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("is given 2 times"), "{command}");
    }
}

#[test]
fn the_slurm_example_waits_for_gpus() {
    let report = simulate("--trace ../slurm/sacct.txt --nodes ../slurm/nodes.csv --capacity-check Free -o json", b"");
    let report: Value = serde_json::from_str(&report.unwrap()).unwrap();
    let summary = ["workloads", "skipped_trace_rows", "longest_wait_seconds"].map(|key| &report["summary"][key]);
    assert_eq!(summary, [6, 1, 13_200]);
}
