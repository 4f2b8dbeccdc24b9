//! `berth simulate` on a packed log, with a second policy and a page.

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
