//! Headless Chromium, driven by its DevTools protocol over a pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{eventually, tool};

const FLAGS: &str = "--headless --remote-debugging-pipe --no-sandbox --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --no-proxy-server --disable-dev-shm-usage";
const ONLY_LOOPBACK: &str = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";

pub(crate) struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Value,
    last_id: u64,
    _profile: TempDir,
}

impl Browser {
    pub(crate) fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        // Chromium reads commands from descriptor 3, and writes replies to descriptor 4.
        let mut process =
            (Command::new("sh").args(["-c", r#"exec "$@" 3<&0 4>&1 >/dev/null 2>&1"#, "sh", &tool("CHROMIUM")]))
                .args(FLAGS.split_whitespace())
                .args([ONLY_LOOPBACK, &format!("--user-data-dir={}", profile.path().display())])
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self { process, replies, session: Value::Null, last_id: 0, _profile: profile };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        browser.session =
            browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take();
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser
    }

    /// Calls a DevTools method. Returns null if the call failed, as it may while a page loads.
    pub(crate) fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.last_id += 1;
        let request = super::merged(
            json!({"id": self.last_id, "method": method, "params": parameters}),
            json!({"sessionId": self.session}),
        );
        self.process.stdin.as_ref().unwrap().write_all(format!("{request}\0").as_bytes()).unwrap();
        let replies =
            (&mut self.replies).split(0).map(|reply| serde_json::from_slice::<Value>(&reply.unwrap()).unwrap());
        replies.into_iter().find(|reply| reply["id"] == self.last_id).expect("Chromium has stopped")["result"].take()
    }

    pub(crate) fn value(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}))["result"]["value"].clone()
    }

    /// Waits until the page has loaded and its text contains all of `words`.
    #[track_caller]
    pub(crate) fn shows(&mut self, words: &[&str]) -> String {
        eventually(|| {
            let text = self.value("document.readyState == 'complete' && document.body.innerText");
            let text = text.as_str().unwrap_or_default().to_owned();
            if words.iter().all(|word| text.contains(word)) {
                Ok(text)
            } else {
                Err(format!("{words:?} are not in {text}"))
            }
        })
    }

    fn press(&mut self, key: &str, code: u32, text: &str) {
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text}),
            );
        }
    }

    pub(crate) fn focused(&mut self) -> Value {
        self.value("document.activeElement.ariaLabel ?? document.activeElement.innerText")
    }

    #[track_caller]
    pub(crate) fn tab_to(&mut self, label: &str) {
        eventually(|| {
            self.press("Tab", 9, "");
            Some(()).filter(|()| self.focused() == label).ok_or(format!("Tab never reaches {label}"))
        });
    }

    pub(crate) fn enter(&mut self) {
        self.press("Enter", 13, "\r");
    }
}

impl Drop for Browser {
    /// Chromium exits when its pipe is closed, which `wait` does.
    fn drop(&mut self) {
        drop(self.process.wait());
    }
}
