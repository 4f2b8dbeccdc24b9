//! Child processes that cannot outlive their owner.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    net::Ipv4Addr,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::{sleep, timeout},
};

use crate::{
    Error, Result,
    error::During,
    wait::{Attempts, POLL_INTERVAL, TIMEOUT},
};

const LOG_TAIL_LINES: usize = 20;
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// A shell that cleans up if this process dies without running destructors, as on SIGKILL or an unhandled Ctrl-C.
///
/// The shell waits for the end of a pipe that only this process holds. It leads a new process group, which is killed on
/// drop.
pub(crate) struct Watchdog(Child);

impl Watchdog {
    pub(crate) fn start(cleanup: &str, arguments: &[&OsStr]) -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(format!("read -r _; {cleanup}")).arg("berth-watchdog").args(arguments);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        shell.spawn().map(Self).during("start /bin/sh")
    }

    fn group(&self) -> Pid {
        Pid::from_child(&self.0)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // The shell has not been waited for, so its process group ID cannot have been reused.
        let _ = kill_process_group(self.group(), Signal::KILL);
        let _ = self.0.wait();
    }
}

/// A running program with its output in a file. It has a process group of its own, which a terminal's Ctrl-C does
/// not reach, and it is killed on drop.
pub struct Process {
    name: String,
    log: PathBuf,
    command: Command,
    child: Child,
    _watchdog: Watchdog,
}

impl Process {
    pub(crate) fn start(name: &str, program: &Path, arguments: Vec<OsString>, folder: &Path) -> Result<Self> {
        let log = folder.join(format!("{name}.log"));
        let open = || File::options().create(true).append(true).open(&log).during(format!("open {}", log.display()));
        let watchdog = Watchdog::start("kill -s KILL 0", &[])?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).stdout(open()?).stderr(open()?);
        command.process_group(watchdog.group().as_raw_pid());
        let child = command.spawn().during(format!("start {}", program.display()))?;
        Ok(Self { name: name.to_owned(), log, command, child, _watchdog: watchdog })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Everything that the process has printed, across restarts.
    pub fn log(&self) -> Result<String> {
        let bytes = fs::read(&self.log).during(format!("read {}", self.log.display()))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Fails, with the end of the log, if the process has ended.
    pub fn check(&mut self) -> Result<()> {
        match self.status()? {
            None => Ok(()),
            Some(status) => Err(Error::Exited { name: self.name.clone(), status, log: self.log_tail() }),
        }
    }

    /// Resolves when the process ends, with an error that quotes its log.
    pub async fn failure(&mut self) -> Error {
        loop {
            if let Err(error) = self.check() {
                return error;
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Waits until `http://127.0.0.1:{port}/readyz` answers 200.
    pub async fn wait_ready(&mut self, port: u16) -> Result<()> {
        self.wait_until(&format!("answer /readyz on port {port}"), || is_ready(port)).await
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&mut self) -> Result<()> {
        self.signal(Signal::KILL)?;
        self.child.wait().map(drop).during(format!("wait for {}", self.name))
    }

    /// Sends SIGTERM and waits for the end.
    pub async fn terminate(&mut self) -> Result<ExitStatus> {
        self.signal(Signal::TERM)?;
        self.wait_exit().await
    }

    /// Waits for the process to end by itself.
    pub(crate) async fn wait_exit(&mut self) -> Result<ExitStatus> {
        let attempts = Attempts::within(TIMEOUT);
        loop {
            if let Some(status) = self.status()? {
                return Ok(status);
            }
            if !attempts.again().await {
                return Err(self.stuck("end"));
            }
        }
    }

    /// Sets an environment variable, from the next restart on.
    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.command.env(name, value);
    }

    /// Kills the process if it still runs, and starts it again with the same arguments.
    pub fn restart(&mut self) -> Result<()> {
        self.kill()?;
        self.child = self.command.spawn().during(format!("restart {}", self.name))?;
        Ok(())
    }

    pub(crate) async fn wait_until<F: Future<Output = bool>>(
        &mut self,
        goal: &str,
        probe: impl Fn() -> F,
    ) -> Result<()> {
        let attempts = Attempts::within(TIMEOUT);
        loop {
            self.check()?;
            if timeout(PROBE_TIMEOUT, probe()).await == Ok(true) {
                return Ok(());
            }
            if !attempts.again().await {
                return Err(self.stuck(goal));
            }
        }
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        // Once the child has been waited for, another process may have its ID.
        if self.status()?.is_some() {
            return Ok(());
        }
        let sent = kill_process(Pid::from_child(&self.child), signal);
        sent.map_err(std::io::Error::from).during(format!("signal {}", self.name))
    }

    fn status(&mut self) -> Result<Option<ExitStatus>> {
        self.child.try_wait().during(format!("wait for {}", self.name))
    }

    fn stuck(&self, goal: &str) -> Error {
        Error::Stuck { name: self.name.clone(), goal: goal.to_owned(), limit: TIMEOUT, log: self.log_tail() }
    }

    fn log_tail(&self) -> String {
        let log = self.log().unwrap_or_else(|error| error.to_string());
        let mut lines: Vec<_> = log.lines().rev().take(LOG_TAIL_LINES).collect();
        lines.reverse();
        lines.join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Err(error) = self.kill() {
            tracing::warn!(%error, "a process may be left running");
        }
    }
}

async fn is_ready(port: u16) -> bool {
    let reply = async {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
        stream.write_all(b"GET /readyz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").await?;
        let mut reply = Vec::new();
        stream.read_to_end(&mut reply).await.map(|_| reply)
    };
    reply.await.is_ok_and(|reply| reply.get(8..13) == Some(b" 200 "))
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    fn shell(script: &str, folder: &Path) -> Process {
        Process::start("script", Path::new("/bin/sh"), vec!["-c".into(), script.into()], folder).unwrap()
    }

    #[tokio::test]
    async fn a_death_is_reported_with_the_end_of_the_log() {
        let folder = tempfile::tempdir().unwrap();
        let error = shell("echo out of luck >&2; exit 3", folder.path()).failure().await;
        assert_eq!(error.to_string(), "script ended (exit status: 3); the end of its log:\nout of luck");
    }

    #[tokio::test]
    async fn a_terminated_process_can_be_restarted() {
        let folder = tempfile::tempdir().unwrap();
        let mut process = shell("exec sleep 600", folder.path());
        assert_eq!(process.terminate().await.unwrap().signal(), Some(Signal::TERM.as_raw()));
        process.restart().unwrap();
        process.check().unwrap();
    }

    #[tokio::test]
    async fn the_watchdog_kills_the_process_when_the_owners_pipe_closes() {
        let folder = tempfile::tempdir().unwrap();
        let mut process = shell("exec sleep 600", folder.path());
        drop(process._watchdog.0.stdin.take());
        assert_eq!(process.wait_exit().await.unwrap().signal(), Some(Signal::KILL.as_raw()));
    }
}
