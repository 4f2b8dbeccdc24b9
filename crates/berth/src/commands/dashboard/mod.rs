//! `berth dashboard`: renders Berth's reports as web pages. `live.js` fetches their content again every few seconds.

mod access;
mod failure;
mod frame;
mod pages;
mod parts;
mod server;
mod visit;

use std::net::Ipv4Addr;

use anyhow::Context;
use serde_json::json;

use self::access::Access;
use crate::cluster::reports::ReportClient;
use crate::output::Format;

/// Serve a live web page of jobs, GPUs, quota and usage, until Ctrl-C
#[derive(clap::Args)]
#[command(after_help = "\
The dashboard listens on 127.0.0.1 alone, only reads, and shows what your credentials allow. Open the address that it
prints. That address has a random token, and requests without the token are refused.

Examples:
  berth dashboard
  berth dashboard -n nlp --port 0")]
pub(crate) struct Options {
    /// The port to listen on; 0 picks a free one
    #[arg(short, long, default_value_t = 8484)]
    port: u16,
    /// Serve many visitors behind a login proxy, each with the bearer token that the proxy passes on
    #[arg(long, conflicts_with_all = ["namespace", "all_namespaces"])]
    behind_proxy: bool,
    /// Where the proxy lets a visitor log in
    #[arg(long, value_name = "PATH", default_value = "/oauth2/sign_in", requires = "behind_proxy", value_parser = path)]
    login_path: String,
    /// How the dashboard's address is printed
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
    #[command(flatten)]
    reports: ReportClient,
}

fn path(text: &str) -> Result<String, &'static str> {
    let is_path = text.starts_with('/') && !text.starts_with("//");
    is_path.then(|| text.to_owned()).ok_or("it must begin with one slash, like /oauth2/sign_in")
}

pub(crate) fn run(Options { port, behind_proxy, login_path, output, reports }: Options) -> anyhow::Result<()> {
    let access =
        if behind_proxy { Access::behind_proxy(&reports.connection, login_path)? } else { Access::local(reports)? };
    let query = access.token().map(|token| format!("?{}={}", access::TOKEN, token.as_str())).unwrap_or_default();
    let router = server::router(access);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
        let url = format!("http://{}/{query}", listener.local_addr()?);
        match output {
            Format::Json => println!("{}", json!({"url": url})),
            Format::Table => println!("The dashboard is at {url} until Ctrl-C."),
        }
        // The router holds API clients, which must be dropped outside this runtime.
        Ok(axum::serve(listener, router.clone()).await?)
    })
}
