//! `shoal agent` on a scratch root. That root has a shell and fakes, and no real system command.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    process::Command,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::SHOAL;

struct Host(tempfile::TempDir);

impl Host {
    fn new() -> Self {
        let host = Self(tempfile::tempdir().unwrap());
        let libraries = String::from_utf8(Command::new("ldd").arg("/bin/sh").output().unwrap().stdout).unwrap();
        for file in libraries.split_whitespace().filter(|word| word.starts_with('/')).chain(["/bin/sh"]) {
            host.write(file, fs::read(file).unwrap());
        }
        host.write("/fakes/systemctl", "#!/bin/sh\necho \"systemctl $*\" >> /calls\n");
        host.write("/fakes/reboot", "#!/bin/sh\necho reboot >> /calls; kill $PPID\n");
        host.write("/proc/sys/kernel/random/boot_id", "first");
        host.write("/pkg/skyhook_dir/step.sh", "#!/bin/sh\necho \"$*\" >> /calls; echo said; exit ${CODE:-0}\n");
        host
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(&path[1..])
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
        fs::set_permissions(
            self.path(path),
            fs::Permissions::from_mode(if path.starts_with("/pkg") { 0o644 } else { 0o755 }),
        )
        .unwrap();
    }

    fn package(&self, version: &str, modes: Value) {
        let config =
            json!({"schema_version": "v1", "package_name": "Real_Name", "package_version": version, "modes": modes});
        self.write("/pkg/config.json", config.to_string());
    }

    /// What the steps and fakes were called with, or the agent's error.
    fn run(&self, mode: &str, payload: Option<&str>) -> Result<Vec<String>, String> {
        let is_root = self.0.path().metadata().unwrap().uid() == 0;
        let mut command = if is_root { Command::new(SHOAL) } else { Command::new("/usr/bin/unshare") };
        command.args((!is_root).then_some(["--map-root-user", SHOAL]).into_iter().flatten());
        command
            .arg(mode)
            .args([self.0.path(), Path::new("/pkg")])
            .args(payload.map(|payload| BASE64_STANDARD.encode(payload)));
        let variables = [
            ("PATH", "/fakes"),
            ("SKYHOOK_ROOT_DIR", "/state"),
            ("SKYHOOK_RESOURCE_ID", "r-1_aa_1"),
            ("COPY_RESOLV", "false"),
            ("WORD", "$(x) y"),
        ];
        let output = command.env_clear().envs(variables).output().unwrap();
        let calls = fs::read_to_string(self.path("/calls")).unwrap_or_default().lines().map(Into::into).collect();
        let _ = fs::remove_file(self.path("/calls"));
        output.status.success().then_some(calls).ok_or(String::from_utf8(output.stderr).unwrap())
    }

    fn calls(&self, mode: &str) -> Vec<String> {
        self.run(mode, None).unwrap()
    }
}

fn step(arguments: &[&str]) -> Value {
    json!({"name": "s", "path": "step.sh", "arguments": arguments, "returncodes": [0], "on_host": true, "idempotence": false})
}

#[test]
fn a_package_goes_through_its_life_and_the_peers_flags_count() {
    let host = Host::new();
    let upgrade = json!({"path": "step.sh", "upgrade_step": true});
    let modes = json!({"apply": [step(&["a"]), step(&["env:WORD"])], "apply-check": [], "config-check": [step(&["c"])], "upgrade": [upgrade], "upgrade-check": []});
    host.package("1.0.0", modes.clone());
    host.write("/pkg/root_dir/etc/motd", "hello");
    // The marker of ['a']_[0].
    host.write("/state/flags/Real_Name/1.0.0/step.sh_WydhJ11fWzBd", "");
    assert_eq!(
        ["apply", "apply", "apply-check", "config", "config-check"].map(|mode| host.calls(mode).join(";")),
        ["$(x) y", "", "", "", "c"]
    );
    assert_eq!(fs::read_to_string(host.path("/etc/motd")).unwrap(), "hello");
    let log = fs::read_dir(host.path("/var/log/skyhook/Real_Name/1.0.0")).unwrap().next().unwrap().unwrap();
    assert!(
        fs::read_to_string(log.path()).unwrap().starts_with("said\n")
            && log.metadata().unwrap().mode() & 0o777 == 0o600
    );

    host.package("2.0.0", modes);
    assert_eq!(host.calls("upgrade"), ["1.0.0 2.0.0"]);
    assert_eq!(["upgrade-check", "apply", "uninstall-check", "apply"].map(|mode| host.calls(mode).len()), [0, 2, 0, 2]);
    let history: Value =
        serde_json::from_slice(&fs::read(host.path("/state/history/Real_Name.json")).unwrap()).unwrap();
    assert_eq!(
        [0, 1, 2].map(|index| history["history"][index]["version"].as_str().unwrap()),
        ["uninstalled", "2.0.0", "1.0.0"]
    );
}

#[test]
fn the_real_exit_code_is_compared() {
    let host = Host::new();
    let exits = |code: &str| json!({"path": "step.sh", "returncodes": [3], "env": {"CODE": code}});
    host.package("1.0.0", json!({"config": [exits("3")], "config-check": [exits("1"), exits("4")]}));
    assert_eq!(host.calls("config").len(), 1);
    let error = host.run("config-check", None).unwrap_err();
    assert!(error.contains("status: 1") && error.contains("status: 4"), "a check runs all its steps: {error}");
}

#[test]
fn a_bad_package_is_refused_before_anything_changes() {
    let path = |path: &str| json!({"apply": [step(&["first"]), {"path": path}], "apply-check": []});
    for (modes, cause) in [
        (path("gone.sh"), "no file skyhook_dir/gone.sh"),
        (path("../../bin/sh"), "leaves the package"),
        (path("link"), "link that leaves the package"),
        (json!({"apply": [step(&["first"]), step(&["env:UNSET"])], "apply-check": []}), "needs the variable UNSET"),
        (json!({"apply": [step(&[])]}), "add apply-check"),
        (json!({"apply": [{"path": "step.sh", "returncodes": "0"}]}), "modes.apply[0].returncodes"),
        (json!({"preflight": []}), "preflight"),
    ] {
        let host = Host::new();
        host.package("1.0.0", modes);
        host.write("/pkg/root_dir/etc/motd", "hello");
        std::os::unix::fs::symlink("/bin/sh", host.path("/pkg/skyhook_dir/link")).unwrap();
        let error = host.run("apply", None).unwrap_err();
        assert!(error.contains(cause) && !host.path("/etc/motd").exists() && !host.path("/state").exists(), "{error}");
    }
    let host = Host::new();
    host.write("/pkg/config.json", r#"{"schema_version": "v1", "package_name": "a\u0000", "package_version": "1"}"#);
    assert!(host.run("apply", None).unwrap_err().contains("package_name") && !host.path("/state").exists());
    host.write("/pkg/config.json", r#"{"schema_version": "v2"}"#);
    assert!(
        ["apply", "preflight", "assess"]
            .iter()
            .all(|mode| host.run(mode, None).unwrap_err().contains("package artifacts"))
    );
}

#[test]
fn interrupts_run_once_and_a_reboot_is_confirmed_by_a_new_boot_id() {
    let (host, restart, reboot) =
        (Host::new(), Some(r#"{"type":"service_restart","services":["a; b"]}"#), Some(r#"{"type":"node_restart"}"#));
    assert_eq!(host.run("interrupt", restart).unwrap(), ["systemctl daemon-reload", "systemctl restart a; b"]);
    assert_eq!(host.run("interrupt", restart), Ok(vec![]));
    for _ in 0..2 {
        assert!(host.run("interrupt", reboot).unwrap_err().contains("going down"));
    }
    for boot_id in ["second", "third"] {
        host.write("/proc/sys/kernel/random/boot_id", boot_id);
        assert_eq!(host.run("interrupt", reboot), Ok(vec![]));
    }
}
