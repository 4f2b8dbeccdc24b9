//! Objects as JSON, straight from the API server.

use berth_api::resources::API_VERSION;
use berth_sandbox::Sandbox;
use kube::Client;
use serde_json::{Value, json};

use super::{block_on, eventually};

pub(crate) const KUEUE: &str = API_VERSION;

#[derive(Clone)]
pub(crate) struct Collection {
    client: Client,
    path: String,
}

pub(crate) struct Object {
    collection: Collection,
    pub(crate) name: String,
}

impl Collection {
    pub(crate) fn of(sandbox: &Sandbox, path: impl Into<String>) -> Self {
        Self { client: sandbox.client(), path: path.into() }
    }

    fn call(&self, method: &str, tail: &str, body: Option<&Value>) -> kube::Result<Value> {
        let content = match method {
            "PATCH" if tail.contains("force=true") => "application/apply-patch+yaml",
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        let request = http::Request::builder().method(method).uri(format!("{}{tail}", self.path));
        let body = body.map(Value::to_string).unwrap_or_default().into_bytes();
        block_on(self.client.request(request.header("content-type", content).body(body).unwrap()))
    }

    pub(crate) fn as_user(&self, kubeconfig: &std::path::Path) -> Self {
        let mut config = kube::Config::try_from(kube::config::Kubeconfig::read_from(kubeconfig).unwrap()).unwrap();
        config.proxy_url = None;
        Self { client: block_on(async { Client::try_from(config) }).unwrap(), path: self.path.clone() }
    }

    pub(crate) fn named(&self, name: &str) -> Object {
        Object { collection: self.clone(), name: name.to_owned() }
    }

    #[track_caller]
    pub(crate) fn create(&self, object: Value) -> Object {
        self.named(self.call("POST", "", Some(&object)).unwrap()["metadata"]["name"].as_str().unwrap())
    }

    /// Creates an object as a dry run. Returns what would be stored, or the API server's error message.
    pub(crate) fn dry_run(&self, object: &Value) -> Result<Value, String> {
        self.call("POST", "?dryRun=All", Some(object)).map_err(|error| match error {
            kube::Error::Api(status) => status.message,
            other => panic!("{other}"),
        })
    }

    /// The HTTP status of a dry run that is refused.
    pub(crate) fn refusal_code(&self, object: &Value) -> u16 {
        match self.call("POST", "?dryRun=All", Some(object)) {
            Err(kube::Error::Api(status)) => status.code,
            other => panic!("{other:?}"),
        }
    }

    /// The warnings that `kubectl apply` would print for the object.
    pub(crate) fn warnings(&self, object: &Value) -> String {
        let request =
            http::Request::post(format!("{}?dryRun=All", self.path)).header("content-type", "application/json");
        let reply = block_on(self.client.send(request.body(object.to_string().into_bytes().into()).unwrap())).unwrap();
        assert!(reply.status().is_success(), "{}", reply.status());
        reply.headers().get_all("warning").iter().map(|warning| warning.to_str().unwrap()).collect()
    }

    pub(crate) fn list(&self, query: &str) -> Vec<Value> {
        self.call("GET", &format!("?{query}"), None).unwrap()["items"].as_array().unwrap().clone()
    }
}

impl Object {
    fn call(&self, method: &str, tail: &str, body: Option<&Value>) -> kube::Result<Value> {
        self.collection.call(method, &format!("/{}{tail}", self.name), body)
    }

    /// Null if there is no such object.
    pub(crate) fn get(&self) -> Value {
        match self.call("GET", "", None) {
            Err(kube::Error::Api(status)) if status.is_not_found() => Value::Null,
            reply => reply.unwrap(),
        }
    }

    pub(crate) fn try_patch(&self, patch: Value) -> kube::Result<Value> {
        self.call("PATCH", "", Some(&patch))
    }

    #[track_caller]
    pub(crate) fn patch(&self, patch: Value) {
        self.try_patch(patch).unwrap();
    }

    #[track_caller]
    pub(crate) fn patch_status(&self, status: Value) {
        self.call("PATCH", "/status", Some(&serde_json::json!({"status": status}))).unwrap();
    }

    /// Resizes a pod with one container in place.
    pub(crate) fn try_resize(&self, cpu: &str) -> kube::Result<Value> {
        let mut containers = self.get()["spec"]["containers"].take();
        containers[0]["resources"]["requests"]["cpu"] = cpu.into();
        self.call("PATCH", "/resize", Some(&json!({"spec": {"containers": containers}})))
    }

    /// Applies a Workload's status by force, as this field manager.
    #[track_caller]
    pub(crate) fn apply_status(&self, manager: &str, status: Value) {
        let body = json!({"apiVersion": KUEUE, "kind": "Workload", "metadata": {"name": self.name}, "status": status});
        self.call("PATCH", &format!("/status?force=true&fieldManager={manager}"), Some(&body)).unwrap();
    }

    #[track_caller]
    pub(crate) fn annotate(&self, key: &str, value: impl Into<Value>) {
        self.patch(json!({"metadata": {"annotations": {key: value.into()}}}));
    }

    #[track_caller]
    pub(crate) fn delete(&self) {
        self.call("DELETE", "?propagationPolicy=Background", None).unwrap();
    }

    #[track_caller]
    pub(crate) fn until(&self, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(|| {
            let object = self.get();
            if holds(&object) { Ok(object) } else { Err(format!("{} is {object:#}", self.name)) }
        })
    }

    /// Waits until the field at a JSON pointer has this value. Null matches an absent field.
    #[track_caller]
    pub(crate) fn has(&self, pointer: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        self.until(|object| !object.is_null() && *object.pointer(pointer).unwrap_or(&Value::Null) == value)
    }

    /// Waits until a condition is true, and returns its reason.
    #[track_caller]
    pub(crate) fn is(&self, kind: &str) -> String {
        self.condition(kind, "True")["reason"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub(crate) fn condition(&self, kind: &str, status: &str) -> Value {
        condition(&self.until(|object| condition(object, kind)["status"] == status), kind).clone()
    }

    /// Waits until a Workload's `QuotaReserved` condition is false, with a message that contains `words`.
    #[track_caller]
    pub(crate) fn waits_because(&self, words: &str) {
        self.until(|workload| {
            let reserved = condition(workload, "QuotaReserved");
            reserved["status"] == "False" && reserved["message"].as_str().unwrap().contains(words)
        });
    }

    #[track_caller]
    pub(crate) fn goes_away(&self) {
        self.until(Value::is_null);
    }
}

fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

pub(crate) fn second(moment: &Value) -> i64 {
    moment.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second()
}

pub(crate) fn second_of(condition: &Value) -> i64 {
    second(&condition["lastTransitionTime"])
}
