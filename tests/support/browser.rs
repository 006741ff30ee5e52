//! Headless Chromium, driven over its debugging pipe. `cargo xtask picture` uses it too.

#![allow(dead_code, reason = "the tests and xtask each use a part")]

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --hide-scrollbars";

pub struct Browser {
    child: Child,
    replies: BufReader<ChildStdout>,
    sent: u64,
    session: Value,
    events: Vec<Value>,
    width: u32,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Result<Self> {
        let profile = tempfile::tempdir()?;
        let is_root = std::fs::metadata("/proc/self")?.uid() == 0;
        let mut command = Command::new("sh");
        // It takes commands on descriptor 3, and answers on 4.
        command.args(["-c", "exec chromium \"$@\" 3<&0 4>&1 </dev/null >/dev/null 2>&1", "sh"]);
        command.args(FLAGS.split_whitespace()).args(is_root.then_some("--no-sandbox"));
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let replies = BufReader::new(child.stdout.take().context("no pipe")?);
        let (session, events) = Default::default();
        let mut browser =
            Self { child, replies, sent: 0, session, events, width: 0, _profile: profile };
        let page = browser.call("Target.createTarget", json!({ "url": "about:blank" }))?;
        let attach = json!({ "targetId": page["targetId"], "flatten": true });
        browser.session = browser.call("Target.attachToTarget", attach)?["sessionId"].take();
        for domain in ["Page", "Network", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}))?;
        }
        Ok(browser)
    }

    /// `scheme` is `light` or `dark`.
    pub fn open(&mut self, page: &Path, width: u32, scheme: &str) -> Result<()> {
        let screen =
            json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", screen)?;
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        self.call("Emulation.setEmulatedMedia", features)?;
        (self.width, self.events) = (width, Vec::new());
        let url = format!("file://{}", page.display());
        let loading = self.call("Page.navigate", json!({ "url": url }))?;
        self.call("Page.setLifecycleEventsEnabled", json!({ "enabled": true }))?;
        let is_loaded = |it: &Value| {
            it["params"]["name"] == "load" && it["params"]["loaderId"] == loading["loaderId"]
        };
        while !self.events.iter().any(is_loaded) {
            let event = self.receive()?;
            self.events.push(event);
        }
        Ok(())
    }

    pub fn evaluate(&mut self, script: &str) -> Result<Value> {
        let mut reply =
            self.call("Runtime.evaluate", json!({ "expression": script, "returnByValue": true }))?;
        ensure!(reply["exceptionDetails"].is_null(), "{script}: {reply}");
        Ok(reply["result"]["value"].take())
    }

    /// What the page has asked for, itself included, and what the browser has complained of.
    pub fn requests_and_complaints(&self) -> Vec<&Value> {
        let told = |it: &'_ Value| {
            ["/params/request/url", "/params/entry/text"]
                .into_iter()
                .find(|at| it.pointer(at).is_some())
        };
        self.events.iter().filter_map(|event| event.pointer(told(event)?)).collect()
    }

    /// A PNG of the page's top.
    pub fn screenshot(&mut self, height: f64) -> Result<Vec<u8>> {
        let clip = json!({ "x": 0, "y": 0, "width": self.width, "height": height, "scale": 1 });
        let reply = self.call(
            "Page.captureScreenshot",
            json!({ "clip": clip, "captureBeyondViewport": true }),
        )?;
        Ok(BASE64_STANDARD.decode(reply["data"].as_str().context("no picture")?)?)
    }

    fn call(&mut self, method: &str, parameters: Value) -> Result<Value> {
        self.sent += 1;
        let mut message = json!({ "id": self.sent, "method": method, "params": parameters });
        if !self.session.is_null() {
            message["sessionId"] = self.session.clone();
        }
        write!(self.child.stdin.as_ref().context("no pipe")?, "{message}\0")?;
        loop {
            let mut reply = self.receive()?;
            if reply["id"] == self.sent {
                ensure!(reply["error"].is_null(), "{method}: {reply}");
                return Ok(reply["result"].take());
            }
            self.events.push(reply);
        }
    }

    fn receive(&mut self) -> Result<Value> {
        let mut bytes = Vec::new();
        self.replies.read_until(0, &mut bytes)?;
        ensure!(bytes.pop() == Some(0), "Chromium has ended; is it installed?");
        Ok(serde_json::from_slice(&bytes)?)
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It ends with its pipe, which waiting closes.
        let _ = self.child.wait();
    }
}
