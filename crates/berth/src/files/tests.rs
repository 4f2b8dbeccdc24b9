use std::io::Write;

use berth_sim::Trace;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

const JOB: &str = "{apiVersion: batch/v1, kind: Job, metadata: {name: train, namespace: mine}, spec: {template: {}}}";

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

fn input() -> Input {
    Input::new(1 << 20, "a test")
}

fn objects(path: PathBuf) -> Result<Vec<Value>, String> {
    let mut objects = Vec::new();
    for file in input().objects(&[path]).map_err(|error| format!("{error:#}"))? {
        for mut document in documents::read(&file.text).unwrap() {
            file.customization.apply(&mut document.value);
            objects.push(document.value);
        }
    }
    Ok(objects)
}

#[test]
fn utf_16_and_a_stray_byte_in_a_comment_read_like_clean_text() {
    let (text, folder) = ("# café\na: ü\n", folder(&[]));
    let utf_16 = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(bytes));
    let path = folder.path().join("a.yaml");
    for bytes in [utf_16(u16::to_le_bytes), utf_16(u16::to_be_bytes), b"# caf\xe9\na: \xc3\xbc\n".to_vec()] {
        std::fs::write(&path, bytes).unwrap();
        assert_eq!(objects(path.clone()).unwrap(), [json!({"a": "ü"})]);
        assert!(configuration(&path).unwrap().ends_with("\na: ü\n"));
    }
}

#[test]
fn the_limit_is_for_all_files_together() {
    let half = "#".repeat(600_000);
    let folder = folder(&[("a.yaml", &half), ("b.yaml", &half)]);
    let refusal = objects(folder.path().to_owned()).unwrap_err();
    assert!(refusal.ends_with("b.yaml: it passes the limit of 1 MiB for a test"), "{refusal}");
    let endless = configuration(Path::new("/dev/zero")).unwrap_err();
    assert_eq!(format!("{endless:#}"), "cannot read /dev/zero: it passes the limit of 4 MiB for a Configuration");
}

#[test]
fn a_packed_file_counts_unpacked_and_one_that_is_cut_off_is_refused() {
    let folder = folder(&[]);
    let path = folder.path().join("log.swf.gz");
    let refusal = |comments: usize, cut: usize| {
        let mut packer = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packer.write_all("; a comment\n".repeat(comments).as_bytes()).unwrap();
        let packed = packer.finish().unwrap();
        std::fs::write(&path, &packed[..packed.len() - cut]).unwrap();
        input().table(&path, |name, text| Trace::read(name, text)).err().map(|error| error.to_string())
    };
    assert_eq!(refusal(100, 0), None);
    assert!(refusal(100_000, 0).unwrap().ends_with("it passes the limit of 1 MiB for a test"));
    assert!(refusal(100, 10).unwrap().contains("cannot read further"));
}

#[test]
fn a_kustomization_stands_for_what_it_lists_with_its_namespace_and_labels() {
    let folder = folder(&[
        ("base/kustomization.yaml", "resources: [job.txt]\nnamespace: base\ncommonLabels: {a: inner, b: inner}"),
        ("base/job.txt", JOB),
        ("base/draft.yaml", JOB),
        ("prod/flavor.yaml", "{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: f}}"),
        (
            "prod/kustomization.yml",
            "kind: Kustomization\nresources: [../base, flavor.yaml]\nnamespace: prod\nlabels: [{pairs: {b: outer}}]\n\
             images: [{name: a, newTag: b}]\npatches: []\nconfigMapGenerator: [{name: script, files: [train.py]}]",
        ),
    ]);
    let prod = folder.path().join("prod");
    let [job, flavor] = objects(prod.clone()).unwrap().try_into().unwrap();
    assert_eq!(job["metadata"], json!({"name": "train", "namespace": "prod", "labels": {"a": "inner", "b": "outer"}}));
    assert_eq!(job["spec"]["template"]["metadata"], json!({"labels": {"a": "inner", "b": "inner"}}));
    assert_eq!(flavor["metadata"], json!({"name": "f", "labels": {"b": "outer"}}));
    let unlisted = FileList::of(std::slice::from_ref(&prod)).unwrap().unlisted();
    assert_eq!(unlisted, [prod.join("../base/draft.yaml")]);

    assert!(objects(folder.path().to_owned()).unwrap_err().contains("job.txt would be read twice"));
    assert!(objects(prod.join("kustomization.yml")).unwrap_err().contains("give its folder"));
    assert!(manifests(&prod).err().unwrap().to_string().contains("give the output of kubectl kustomize"));
}

#[test]
fn a_kustomization_that_would_be_misread_is_refused_with_its_line() {
    for (line, cause) in [
        ("patches: [{path: patch.yaml}]", "patches: Berth does not apply this field; run kubectl kustomize"),
        ("namePrefix: prod-", "namePrefix: Berth does not apply"),
        ("replicas: [{name: server, count: 3}]", "replicas: Berth does not apply"),
        ("components: [../gpu]", "components: Berth does not apply"),
        ("configMapGenerator: [{name: kueue-manager-config}]", "configMapGenerator: Berth does not apply"),
        ("labels: [{pairs: {a: b}, fields: []}]", "labels: unknown field `fields`"),
        ("kind: Component", "kind: \"Component\" is not Kustomization"),
        ("namespace: Team A", "namespace: \"Team A\" must be lower-case"),
        ("bases: ['https://example.com/base']", "\"https://example.com/base\" is not a local file or folder"),
        ("bases: [.]", "\".\" lists this kustomization in turn"),
    ] {
        let folder = folder(&[("kustomization.yaml", &format!("resources: [job.yaml]\n{line}")), ("job.yaml", JOB)]);
        let refusal = objects(folder.path().to_owned()).unwrap_err();
        assert!(refusal.contains(&format!("kustomization.yaml:2: {cause}")), "{refusal}");
    }
    let empty = folder(&[("kustomization.yaml", "namespace: prod"), ("job.yaml", JOB)]);
    assert!(objects(empty.path().to_owned()).unwrap_err().ends_with("kustomization.yaml lists no resources"));
}
