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

/// Writes `now.yaml`, with three jobs of one hour and a queue with 8 GPUs, and `new.yaml`, whose queue has 4 GPUs and
/// preempts.
fn write_policies(folder: &Path) {
    let kueue = |kind: &str, metadata: &str, rest: &str| {
        format!("---\n{{apiVersion: kueue.x-k8s.io/v1beta2, kind: {kind}, metadata: {{{metadata}}}, {rest}}}\n")
    };
    let queue = |gpus: u32, preemption: &str| {
        let flavors = format!("[{{name: any, resources: [{{name: nvidia.com/gpu, nominalQuota: {gpus}}}]}}]");
        let groups = format!("resourceGroups: [{{coveredResources: [nvidia.com/gpu], flavors: {flavors}}}]");
        let spec =
            format!("spec: {{namespaceSelector: {{}}, preemption: {{withinClusterQueue: {preemption}}}, {groups}}}");
        kueue("ClusterQueue", "name: shared", &spec)
    };
    let job = |team: &str, name: &str, (at, gpus): (&str, u32), priority: u32| {
        let pod = format!("{{containers: [{{name: main, resources: {{requests: {{nvidia.com/gpu: {gpus}}}}}}}]}}");
        let metadata = format!("namespace: {team}, name: {name}, annotations: {{berth.dev/simulate-at: {at}}}");
        let pod_sets = format!("podSets: [{{name: main, count: 1, template: {{spec: {pod}}}}}]");
        kueue("Workload", &metadata, &format!("spec: {{queueName: q, priority: {priority}, {pod_sets}}}"))
    };
    let local = |team| kueue("LocalQueue", &format!("namespace: {team}, name: q"), "spec: {clusterQueue: shared}");
    let objects = [
        kueue("ResourceFlavor", "name: any", "spec: {}"),
        queue(8, "Never"),
        local("nlp"),
        local("vision"),
        job("nlp", "small", ("0s", 4), 0),
        job("nlp", "large", ("0s", 8), 0),
        job("vision", "urgent", ("30m", 4), 10),
    ];
    std::fs::write(folder.join("now.yaml"), objects.concat()).unwrap();
    std::fs::write(folder.join("new.yaml"), queue(4, "LowerPriority")).unwrap();
}

#[test]
fn a_comparison_shows_what_was_never_admitted_the_waits_of_each_team_and_the_lost_hours() {
    // now.yaml: small runs 0–1h, urgent 30m–1h30m, large 1h30m–2h30m.
    // new.yaml: small is preempted at 30m and runs 1h30m–2h30m; large counts as waiting for 2h30m.
    let folder = tempfile::tempdir().unwrap();
    write_policies(folder.path());
    let simulate = |format| {
        let arguments = ["simulate", "now.yaml", "--compare", "new.yaml", "--report", "out.html", "-o", format];
        let output = Command::new(env!("CARGO_BIN_EXE_berth")).current_dir(&folder).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let table = Vec::from_iter(simulate("table").split_whitespace()).join(" ");
    let page = std::fs::read_to_string(folder.path().join("out.html")).unwrap();
    for words in [
        "Never admitted 0 1 Mean wait 30m ≥1h10m Longest wait 1h30m ≥2h30m",
        "GPU-hours lost to preemption 0 2",
        "nlp/q 2/2 → 1/2 0 → 1 45m → ≥1h45m 1h30m → ≥2h30m 0 → 1 0 → 2",
        "vision/q 1/1 → 1/1 0 → 0 0s → 0s 0s → 0s 0 → 0 0 → 0",
        "nlp/large new.yaml never admitted Cannot start",
        "Warning: new.yaml does not finish 1 Workload that the other policy finishes",
    ] {
        assert!(table.contains(words), "{words}: {table}");
    }
    for words in ["45m → ≥1h45m", r#""GPU-hours lost">0 → 2<"#, "does not finish 1 Workload", "allows at most 4"]
    {
        assert!(page.contains(words), "{words}");
    }
    let json: Value = serde_json::from_str(&simulate("json")).unwrap();
    let nlp = &json["runs"][1]["comparison"]["teams"][0];
    assert_eq!([&nlp["namespace"], &nlp["local_queue"]], ["nlp", "q"]);
    assert_eq!([&nlp["lost_gpu_hours"], &nlp["waits"]["mean_seconds"]], [2.0, 6300.0]);
    assert_eq!([&nlp["never_admitted"], &nlp["waits"]["still_waiting"]], [1, 1]);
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
