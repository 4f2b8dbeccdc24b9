//! kueuectl's commands, under each name of the binary.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{BERTH, Cluster, DedicatedCluster, KUEUE, Team, eventually, example, job, pod};

struct Shell {
    kubeconfig: PathBuf,
}

#[derive(Debug)]
struct Outcome {
    code: i32,
    out: String,
    err: String,
}

impl Shell {
    fn of(cluster: &Cluster) -> Self {
        Self { kubeconfig: cluster.sandbox.kubeconfig().into() }
    }

    /// Runs a command line with `input` on standard input. Its first word is the name that the binary is linked as. The
    /// page size is small, so that every list takes several pages.
    fn run_with_input(&self, line: &str, input: &str) -> Outcome {
        let (mut words, kubectl) = (line.split(' '), berth_sandbox::binary("kubectl").unwrap());
        let mut child = Command::new(BERTH)
            .arg0(Path::new("/bin").join(words.next().unwrap()))
            .args(words)
            .env_clear()
            .envs([("KUBECONFIG", &*self.kubeconfig), ("PATH", kubectl.parent().unwrap())])
            .envs([("HOME", self.kubeconfig.parent().unwrap()), ("KUEUECTL_LIST_REQUEST_LIMIT", Path::new("2"))])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let (output, text) = (child.wait_with_output().unwrap(), |bytes| String::from_utf8(bytes).unwrap());
        Outcome { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }

    #[track_caller]
    fn run(&self, arguments: &str) -> Outcome {
        let outcome = self.run_with_input(&format!("kueuectl {arguments}"), "");
        assert_eq!(outcome.code, 0, "{arguments}: {outcome:?}");
        outcome
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} -o json")).out).unwrap()
    }

    #[track_caller]
    fn fails(&self, arguments: &str, words: &str) {
        let outcome = self.run_with_input(&format!("kueuectl {arguments}"), "");
        assert!(outcome.code == 1 && outcome.err.starts_with("Error: ") && outcome.err.contains(words), "{outcome:?}");
    }

    /// Waits until a table has these rows. In `rows`, `*` matches any cell, and blank cells are left out.
    #[track_caller]
    fn shows(&self, arguments: &str, rows: &[&str]) -> Outcome {
        let fits = |(line, row): (&str, &&str)| {
            let cells = Vec::from_iter(line.split("   ").map(str::trim).filter(|cell| !cell.is_empty()));
            cells.len() == row.split('|').count()
                && row.split('|').zip(cells).all(|(wanted, cell)| wanted == "*" || wanted == cell)
        };
        eventually(|| {
            let run = self.run_with_input(&format!("kueuectl {arguments}"), "");
            let holds = run.code == 0 && run.out.lines().count() == rows.len() && run.out.lines().zip(rows).all(fits);
            if holds { Ok(run) } else { Err(format!("{}{}", run.out, run.err)) }
        })
    }
}

const WORKLOADS: &str = "NAME|JOB TYPE|JOB NAME|LOCALQUEUE|CLUSTERQUEUE|STATUS|POSITION IN QUEUE|EXEC TIME|AGE";

#[test]
fn queues_are_created_listed_and_deleted() {
    let (team, shell) = (Team::new("ctl-queues", 1), Shell::of(Cluster::shared()));
    let flavor = "create rf ctl-mig --node-labels b=yes,a=1 --node-taints spot:NoSchedule --tolerations :NoExecute";
    assert_eq!(shell.run(flavor).out, "resourceflavor.kueue.x-k8s.io/ctl-mig created\n");
    shell.shows("list rf --field-selector metadata.name=ctl-mig", &["NAME|NODE LABELS|AGE", "ctl-mig|a=1, b=yes|*"]);
    let yaml = shell.run("list rf --field-selector metadata.name=ctl-mig -o yaml").out;
    assert!(yaml.contains("b: \"yes\"") && yaml.contains("a: \"1\"") && !yaml.contains("managedFields"), "{yaml}");

    let queue = "create cq ctl-new --cohort ctl --nominal-quota ctl-mig:cpu=1.5;nvidia.com/mig-1g.5gb=7";
    for place in ["client", "server"] {
        let line = format!("clusterqueue.kueue.x-k8s.io/ctl-new created ({place} dry run)\n");
        assert_eq!(shell.run(&format!("{queue} --dry-run={place}")).out, line);
    }
    shell.fails("-n ctl-queues create lq second -c ctl-new", "ClusterQueue ctl-new not found");
    let spec = &shell.json(queue)["spec"];
    assert_eq!(spec["namespaceSelector"], json!({}));
    assert_eq!(spec["resourceGroups"][0]["coveredResources"], json!(["cpu", "nvidia.com/mig-1g.5gb"]));
    shell.fails(queue, "already exists");
    let header = "NAME|COHORT|PENDING WORKLOADS|ADMITTED WORKLOADS|ACTIVE|AGE";
    shell.shows("list cq --active=true --field-selector metadata.name=ctl-new", &[header, "ctl-new|ctl|0|0|true|*"]);

    shell.run("-n ctl-queues create lq second -c ctl-new");
    shell.run("create -n ctl-queues lq third -ic nowhere");
    let header = "NAMESPACE|NAME|CLUSTERQUEUE|PENDING WORKLOADS|ADMITTED WORKLOADS|AGE";
    shell.shows("list lq -A -c ctl-new", &[header, "ctl-queues|second|ctl-new|0|0|*"]);
    let list = |format: &str| shell.run(&format!("list lq -n ctl-queues -o {format}")).out;
    assert_eq!(list("name").replace("localqueue.kueue.x-k8s.io/", ""), "main\nsecond\nthird\n");
    assert_eq!(list("jsonpath={.kind}:{.items[*].metadata.name}"), "LocalQueueList:main second third");
    assert_eq!(list("go-template --template={{.items|len}}"), "3");
    assert!(list("kyaml").contains("kind: \"LocalQueueList\","));
    shell.fails("list lq -n ctl-queues -o jsonpath={.items[9]}", "out of bounds");

    shell.run(r#"-n ctl-queues patch lq second --type merge -p {"metadata":{"labels":{"a":"b"}}}"#);
    assert_eq!(shell.run("get -n ctl-queues lq -l a=b -o name").out, "localqueue.kueue.x-k8s.io/second\n");
    assert_eq!(shell.json("describe lq second -n ctl-queues")["spec"]["clusterQueue"], "ctl-new");
    assert_eq!(shell.json("delete lq third -n ctl-queues")["items"][0]["metadata"]["name"], "third");
    team.all(KUEUE, "localqueues").named("third").goes_away();
}

#[test]
fn a_batch_user_lists_workloads_with_their_positions() {
    let (team, admin) = (Team::new("ctl-list", 2), Shell::of(Cluster::shared()));
    let user = Shell { kubeconfig: team.user() };
    team.submit(job("a", 2)).runs(2);
    let [b, _] = ["b", "c"].map(|name| {
        let job = team.submit(job(name, 1));
        job.waits_for_quota();
        job
    });
    let rows = [
        WORKLOADS,
        "*|job|a|main|ctl-list|ADMITTED|*|*",
        "*|job|b|main|ctl-list|PENDING|0|*",
        "*|job|c|main|ctl-list|PENDING|1|*",
    ];
    user.shows("-n ctl-list list workload -c ctl-list", &rows);
    user.shows("-n ctl-list list kwl --status Pending --status finished", &[WORKLOADS, rows[2], rows[3]]);
    let list = user.json("-n ctl-list list workload");
    assert_eq!((&list["kind"], list["items"].as_array().unwrap().len()), (&json!("WorkloadList"), 3));
    let named = format!("workload.kueue.x-k8s.io/{}\n", b.workload().name);
    assert_eq!(user.run("-n ctl-list list workload --for jobs.batch/b -o name").out, named);
    let none = user.run("-n ctl-list list workload --for job/missing");
    assert_eq!((&*none.out, &*none.err), ("", "No resources found in ctl-list namespace.\n"));
    user.fails("-n ctl-list list workload --for jbo/a", "no type \"jbo\"");

    let header = "NAME|READY|STATUS|RESTARTS|AGE";
    admin.shows("list pods -n ctl-list --for job/a", &[header, "*|*|Running|0|*", "*|*|Running|0|*"]);
    assert!(admin.run("list po -n ctl-list --for job/a -o wide").out.contains("NOMINATED NODE"));
    assert_eq!(admin.json("list po -n ctl-list --for job/a")["items"][1]["kind"], "Pod");

    let impersonating = "--as system:serviceaccount:ctl-list:user list workload";
    admin.shows(&format!("{impersonating} -n ctl-list"), &rows);
    admin.fails(&format!("{impersonating} -A"), "\"system:serviceaccount:ctl-list:user\" cannot list");
    user.fails("--token wrong list lq", "does not accept your credentials");
}

#[test]
fn workloads_are_listed_without_the_visibility_api() {
    let cluster = DedicatedCluster::with(json!({"featureGates": {"VisibilityOnDemand": false}}));
    Team::on(&cluster, "blind", 0).submit(job("a", 1)).workload();
    let complaint =
        || Shell::of(&cluster).shows("list workload -n blind", &[WORKLOADS, "*|job|a|main|blind|PENDING|*"]).err;
    assert_eq!(complaint(), "");
    // An APIService that nothing serves, as when `VisibilityOnDemand` is off but the APIService was not deleted.
    let (group, service) = ("visibility.kueue.x-k8s.io", json!({"namespace": "blind", "name": "absent"}));
    cluster.at("/apis/apiregistration.k8s.io/v1/apiservices").create(json!({
        "metadata": {"name": format!("v1beta2.{group}")},
        "spec": {"group": group, "version": "v1beta2", "service": service,
            "groupPriorityMinimum": 100, "versionPriority": 100},
    }));
    eventually(|| complaint().starts_with("Warning: positions are left out").then_some(()).ok_or("no warning"));
}

#[test]
fn a_drain_names_its_victims_first() {
    let (team, shell) = (Team::new("ctl-stop", 1), Shell::of(Cluster::shared()));
    let running = team.submit(job("running", 1));
    running.runs(1);
    team.submit(job("waiting", 2)).workload();
    let workload = running.workload();
    for (queue, place) in [("cq ctl-stop", "client"), ("lq main -n ctl-stop", "server")] {
        let Outcome { out, err, .. } = shell.run(&format!("stop {queue} --dry-run {place}"));
        assert!(err.contains(&workload.name) && !err.contains("waiting"), "{err}");
        assert!(out.ends_with(&format!(" ({place} dry run)\n")) && out.lines().count() == 1, "{out}");
    }
    assert!([&team.cluster_queue, &team.local_queue].iter().all(|queue| queue.get()["spec"]["stopPolicy"] == "None"));
    let held = shell.run("stop lq main -n ctl-stop --keep-already-running=true");
    assert_eq!((&*held.out, &*held.err), ("localqueue.kueue.x-k8s.io/main\n", ""));
    team.local_queue.has("/spec/stopPolicy", "Hold");
    assert_eq!(shell.json("resume lq main -n ctl-stop")["spec"]["stopPolicy"], "None");

    assert_eq!(shell.run("stop cq ctl-stop").out, "clusterqueue.kueue.x-k8s.io/ctl-stop\n");
    running.runs(0);
    shell.run("resume cq ctl-stop");
    running.runs(1);
    for (verb, done, pods) in [("stop", "stopped", 0), ("resume", "resumed", 1)] {
        let line = shell.run(&format!("{verb} workload {} -n ctl-stop", workload.name)).out;
        assert_eq!(line, format!("workload.kueue.x-k8s.io/{} {done}\n", workload.name));
        running.runs(pods);
    }
    shell.fails("stop lq nope -n ctl-stop", "\"nope\" not found in namespace ctl-stop");
}

#[test]
fn deleting_a_workload_leaves_no_pod() {
    let (team, shell) = (Team::new("ctl-delete", 4), Shell::of(Cluster::shared()));
    let train = team.submit(job("train", 2));
    train.runs(2);
    let workload = train.workload();
    let line = format!("delete workload {} -n ctl-delete", workload.name);
    let declined = shell.run_with_input(&format!("kueuectl {line}"), "n\n");
    assert!(
        declined.code == 0 && declined.out == "Deletion is canceled\n" && declined.err.contains("jobs.batch/train")
    );
    assert_eq!(shell.run(&format!("{line} --dry-run=server")).out, "jobs.batch/train deleted (server dry run)\n");
    assert_eq!(shell.json(&format!("{line} --dry-run=client"))["items"][0]["kind"], "Job");
    assert!(train.get()["metadata"]["uid"].is_string() && train.get()["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(shell.run_with_input(&format!("kueuectl {line}"), "y\n").out, "jobs.batch/train deleted\n");
    workload.goes_away();
    assert!(shell.run(&line).err.contains("not found"));

    for member in ["x", "y"].map(|name| team.submit(pod(name).in_group("pair", 2))) {
        member.is_running();
    }
    assert_eq!(shell.run("list pods --for pod/x -n ctl-delete -o name").out, "pod/x\npod/y\n");
    shell.shows("list workload --for pod/y -n ctl-delete", &[WORKLOADS, "pair|pod|x, y|main|ctl-delete|ADMITTED|*|*"]);
    assert_eq!(shell.json("delete workload --all -y -n ctl-delete")["items"].as_array().unwrap().len(), 2);
    for left in [team.all("v1", "pods"), team.all(KUEUE, "workloads")] {
        eventually(|| left.list("").pop().map_or(Ok(()), Err));
    }
    team.uses_cpus(0);
}

#[test]
fn the_name_of_the_link_decides_the_name_and_the_error_format() {
    let shell = Shell::of(Cluster::shared());
    shell.fails("list cohort", "cohort");
    shell.fails("list", "a command is missing");
    shell.fails("list cq -o custom-columns=A:.kind", "is not supported");
    shell.fails("stop cq ../x", "lower-case letters");
    shell.fails("delete workload a -A", "--all-namespaces");
    let (labels, manager) = (json!({"app": "berth"}), json!({"name": "manager", "image": "berth:1"}));
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [manager]}});
    Team::new("ctl-version", 0).all("apps/v1", "deployments").create(json!({
        "metadata": {"name": "kueue-controller-manager"},
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
    }));
    let lines = concat!("Client Version: v", env!("CARGO_PKG_VERSION"), "\nKueue Controller Manager Image: berth:1\n");
    assert_eq!(shell.run_with_input("kubectl-kueue version -n ctl-version", "").out, lines);
    assert_eq!(shell.json("version -n ctl-version")["controllerImage"], "berth:1");
    for (link, typed) in [("kubectl-berth", "kubectl berth"), ("kubectl-kueue", "kubectl kueue"), ("berth", "berth")] {
        let help = shell.run_with_input(&format!("{link} list lq -h"), "").out;
        assert!(
            help.contains(&format!("Usage: {typed} list localqueue")) && help.contains(&format!("  {typed} list lq")),
            "{help}"
        );
        let script = shell.run_with_input(&format!("{link} completion bash"), "").out;
        let tab = format!("COMP_WORDS=({link} list cq --ac); COMP_CWORD=3; _{link} {link} --ac cq; echo $COMPREPLY");
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all((script + &tab).as_bytes()).unwrap();
        assert_eq!(Command::new("bash").arg(file.path()).output().unwrap().stdout, b"--active\n", "{link}");
    }
    let usage = shell.run_with_input("berth list cohort", "");
    assert!(usage.code == 2 && usage.err.starts_with("error: "), "{usage:?}");
    let lost = Shell { kubeconfig: "/no/such/kubeconfig".into() };
    assert_eq!(
        lost.run_with_input("berth list cq", "").err,
        "berth: found no cluster; set KUBECONFIG, or pass --kubeconfig\n"
    );
    assert!(lost.run("version").out.starts_with("Client Version: v"));
}

#[test]
fn each_command_that_takes_a_workload_takes_its_job() {
    let (team, shell) = (Team::new("ctl-jobs", 8), Shell::of(Cluster::shared()));
    let train = team.submit(job("train", 1));
    let (pod, workload) = (train.runs(1).remove(0), train.workload());
    let name = format!("workload.kueue.x-k8s.io/{}", workload.name);
    let by_pod = format!("workload pod/{}", pod["metadata"]["name"].as_str().unwrap());
    for job in ["workload train", "workload jobs.batch/train", "job/train", "job train", &by_pod] {
        assert_eq!(shell.run(&format!("get -o name {job} -n ctl-jobs")).out, format!("{name}\n"));
    }
    shell.fails(&format!("delete {by_pod} -n ctl-jobs -y"), "belongs to job/train");
    assert!(shell.run("describe job/train -n ctl-jobs").out.contains(&workload.name));
    shell.run(r#"patch job/train -n ctl-jobs --type merge -p {"metadata":{"labels":{"a":"b"}}}"#);
    workload.has("/metadata/labels/a", "b");
    assert_eq!(shell.run("stop job/train -n ctl-jobs").out, format!("{name} stopped\n"));
    train.runs(0);
    shell.run("resume workload train -n ctl-jobs");
    train.runs(1);
    shell.fails("stop job/trian -n ctl-jobs", "did you mean job/train?");
    shell.fails("stop workload secret/train -n ctl-jobs", "not a kind that Berth queues");
    let absent = shell.run_with_input("berth get workload absent -n ctl-jobs", "");
    assert!(absent.code == 1 && absent.err.contains("\"absent\" not found"), "{absent:?}");

    let deployment = team.submit(example("deployment").with(json!({"spec": {"replicas": 2}})));
    let listed =
        || shell.run_with_input(&format!("kueuectl get deploy/{} -n ctl-jobs -o name", deployment.name), "").out;
    eventually(|| Some(listed()).filter(|names| names.lines().count() == 2).ok_or("it has not two Workloads"));
    shell.fails(&format!("delete deploy/{} -n ctl-jobs -y", deployment.name), "kubectl delete deployment");
    shell.run("delete job/train -n ctl-jobs -y");
    train.goes_away();
}

#[test]
fn no_command_prints_a_control_or_direction_character() {
    const TEXT: &str = "a\u{9b}2J\u{202e}b";
    let (team, shell) = (Team::new("ctl-text", 1), Shell::of(Cluster::shared()));
    let workload = team.submit(job("train", 1)).workload();
    workload.annotate("note", "a\u{202e}b");
    // kubectl itself cannot write U+009B as YAML.
    let yaml = shell.run("get workload train -n ctl-text -o yaml").out;
    assert!(!yaml.contains('\u{202e}'));
    assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap()["metadata"]["annotations"]["note"], "a\u{202e}b");
    workload.annotate("other", TEXT);
    let commands = [
        "get workload train -o json",
        "get workload train -o jsonpath={.metadata.annotations.other}",
        "describe workload train",
        "list workload -o json",
        "list workload -o yaml",
        "list workload -o jsonpath={.items[0].metadata.annotations.other}",
        &format!("get cq {TEXT}"),
        &format!("why {TEXT}"),
        &format!("plan -f {TEXT}"),
        &format!("top --{TEXT}"),
    ];
    for command in commands {
        let Outcome { out, err, .. } = shell.run_with_input(&format!("berth {command} -n ctl-text"), "");
        let all = format!("{out}{err}");
        assert!(all.contains("2J") && !all.contains(['\u{9b}', '\u{202e}']), "{command}: {all:?}");
        if command.ends_with("json") || command.ends_with("yaml") {
            let document: Value = serde_saphyr::from_str(&out).unwrap();
            let annotations = &document.pointer("/items/0").unwrap_or(&document)["metadata"]["annotations"];
            assert_eq!([&annotations["note"], &annotations["other"]], ["a\u{202e}b", TEXT], "{command}");
        }
    }
}
