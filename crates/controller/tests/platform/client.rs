use std::{
    net::SocketAddr,
    path::Path,
    sync::{Arc, Mutex},
};

use axum::{Router, extract::ConnectInfo, http::HeaderMap};
use berth_controller::client::connect;
use http::StatusCode;
use serde_json::json;
use tokio::net::TcpListener;

#[tokio::test]
async fn requests_are_sent_once_under_our_name_on_one_connection() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let busy = Router::new().fallback(async move |ConnectInfo(peer): ConnectInfo<SocketAddr>, headers: HeaderMap| {
        log.lock().unwrap().push((peer, headers["user-agent"].clone()));
        (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")], "busy")
    });
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let kubeconfig = json!({
        "clusters": [{"name": "mock", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        "users": [{"name": "mock", "user": {}}],
        "contexts": [{"name": "mock", "context": {"cluster": "mock", "user": "mock", "namespace": "ours"}}],
        "current-context": "mock",
    });
    tokio::spawn(axum::serve(listener, busy.into_make_service_with_connect_info::<SocketAddr>()).into_future());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}{kubeconfig}\r\n")).unwrap();

    let client = connect(Some(file.path())).await.unwrap();
    assert_eq!(client.default_namespace(), "ours");
    for _ in 0..2 {
        assert!(matches!(client.apiserver_version().await, Err(kube::Error::Api(status)) if status.code == 429));
    }
    let seen = seen.lock().unwrap();
    assert_eq!(*seen, [seen[0].clone(), seen[0].clone()]);
    assert_eq!(seen[0].1, concat!("berth/", env!("CARGO_PKG_VERSION")));
}

#[tokio::test]
async fn a_missing_kubeconfig_is_named() {
    let error = connect(Some(Path::new("/no/such/kubeconfig"))).await.err().unwrap();
    assert!(error.to_string().starts_with("cannot use the kubeconfig /no/such/kubeconfig"), "{error}");
}
