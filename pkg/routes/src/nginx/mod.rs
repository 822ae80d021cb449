//! One NGINX: starts it, tests each configuration, and loads those that differ.

mod render;

use std::{
    collections::BTreeSet,
    fs::{self, DirBuilder, Permissions},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
    process::{Child, Command},
    time::{sleep, timeout},
};
use tracing::warn;

use self::render::render;
use crate::{
    Listen,
    table::{Certificate, Table},
};

const LOAD_TIMEOUT: Duration = Duration::from_secs(60);
/// Within a pod's default grace period.
const QUIT_TIMEOUT: Duration = Duration::from_secs(20);

/// All that a configuration depends on, beside the table.
struct Layout {
    directory: PathBuf,
    listen: Listen,
    stream_module: Option<PathBuf>,
    workers: usize,
}

impl Layout {
    fn socket(&self, name: &str) -> String {
        format!("unix:{}/{name}.sock", self.directory.display())
    }

    /// Named by its content, so that a new certificate changes the configuration's bytes.
    fn certificate(certificate: &Certificate) -> String {
        format!("tls/{}.pem", certificate.digest)
    }
}

pub(crate) struct Nginx {
    program: PathBuf,
    layout: Layout,
    master: Option<Child>,
    /// The version of the configuration that it serves.
    loaded: String,
    /// The digests of certificates that it would not take.
    refused: BTreeSet<String>,
    _directory: TempDir,
}

/// The module to load, where it is not built in.
async fn stream_module(program: &Path) -> Result<Option<PathBuf>> {
    let output =
        Command::new(program).arg("-V").output().await.with_context(|| format!("cannot run {}", program.display()))?;
    let built = String::from_utf8_lossy(&output.stderr);
    let flags: Vec<_> = built.split_whitespace().collect();
    for module in ["stream", "stream_ssl_preread_module", "http_ssl_module", "http_realip_module"] {
        let has = flags.iter().any(|flag| flag.trim_end_matches("=dynamic").strip_prefix("--with-") == Some(module));
        ensure!(has, "{} was built without --with-{module}", program.display());
    }
    if !flags.contains(&"--with-stream=dynamic") {
        return Ok(None);
    }
    // The second is for a package that was unpacked somewhere else.
    let told = flags.iter().find_map(|flag| flag.strip_prefix("--modules-path=")).map(PathBuf::from);
    let places = told
        .into_iter()
        .chain(program.canonicalize()?.ancestors().nth(2).map(|prefix| prefix.join("lib/nginx/modules")));
    let found = places.map(|place| place.join("ngx_stream_module.so")).find(|module| module.exists());
    found.context("NGINX's stream module is not installed; on Debian it is libnginx-mod-stream").map(Some)
}

impl Nginx {
    /// Finds `nginx` on PATH. It starts with the first configuration.
    pub async fn new(listen: Listen) -> Result<Self> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let program = std::env::split_paths(&path).map(|directory| directory.join("nginx")).find(|file| file.is_file());
        let program = program.context("there is no nginx on PATH")?;
        for address in [listen.http, listen.tls] {
            std::net::TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        }
        // Under root, the workers are another user, who needs the sockets but not the keys.
        let directory =
            tempfile::Builder::new().prefix("shoal-proxy-").tempdir().context("cannot make a temporary directory")?;
        fs::set_permissions(&directory, Permissions::from_mode(0o711))?;
        DirBuilder::new().mode(0o700).create(directory.path().join("tls"))?;
        let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
        let layout = Layout {
            directory: directory.path().into(),
            listen,
            stream_module: stream_module(&program).await?,
            workers,
        };
        Ok(Self {
            program,
            layout,
            master: None,
            loaded: String::new(),
            refused: BTreeSet::new(),
            _directory: directory,
        })
    }

    fn command(&self, file: &str) -> Command {
        let mut command = Command::new(&self.program);
        command
            .arg("-p")
            .arg(&self.layout.directory)
            .args(["-e", "stderr", "-c", file])
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
    }

    /// Returns whether there was anything to load. After an error, the last configuration stays.
    pub async fn load(&mut self, mut table: Table) -> Result<bool> {
        let directory = self.layout.directory.clone();
        let all: BTreeSet<_> =
            table.sites.values().flat_map(|site| &site.certificate).map(|one| one.digest.clone()).collect();
        self.refused.retain(|digest| all.contains(digest));
        let version = loop {
            table
                .sites
                .values_mut()
                .for_each(|site| _ = site.certificate.take_if(|one| self.refused.contains(&one.digest)));
            let version = hex::encode(&Sha256::digest(render(&table, &self.layout, ""))[..16]);
            if version == self.loaded {
                return Ok(false);
            }
            let mut certificates = table.sites.values().flat_map(|site| &site.certificate);
            for (file, certificate) in certificates.clone().map(|one| (directory.join(Layout::certificate(one)), one)) {
                if fs::metadata(&file).ok().is_none_or(|known| known.len() != certificate.pem.len() as u64) {
                    fs::write(file, &certificate.pem)?;
                }
            }
            fs::write(directory.join("next.conf"), render(&table, &self.layout, &version))?;
            let test = timeout(LOAD_TIMEOUT, self.command("next.conf").args(["-t", "-q"]).output()).await??;
            let complaint = String::from_utf8_lossy(&test.stderr);
            match certificates.find(|one| complaint.contains(&one.digest)) {
                _ if test.status.success() => break version,
                Some(bad) => {
                    warn!(secret = bad.secret, %complaint, "NGINX refuses a certificate, so its hosts have no TLS");
                    self.refused.insert(bad.digest.clone());
                }
                None => bail!("NGINX refuses the configuration: {}", complaint.trim()),
            }
        };
        fs::rename(directory.join("next.conf"), directory.join("nginx.conf"))?;
        // From here on, it is not known which it serves.
        self.loaded.clear();
        match self.master {
            Some(_) => self.signal(Signal::SIGHUP)?,
            None => self.master = Some(self.command("nginx.conf").spawn().context("cannot start NGINX")?),
        }
        timeout(LOAD_TIMEOUT, self.serves(&version)).await.context("no worker has the new configuration")??;
        self.loaded = version;
        for file in fs::read_dir(directory.join("tls"))?.flatten().map(|entry| entry.path()) {
            if file.file_stem().is_some_and(|digest| !all.contains(&*digest.to_string_lossy())) {
                fs::remove_file(file)?;
            }
        }
        Ok(true)
    }

    async fn serves(&mut self, version: &str) -> Result<()> {
        let socket = self.layout.directory.join("version.sock");
        let ask = async || {
            let (mut stream, mut reply) = (UnixStream::connect(&socket).await?, String::new());
            stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await?;
            stream.read_to_string(&mut reply).await.map(|_| reply)
        };
        while !ask().await.is_ok_and(|reply| reply.ends_with(version)) {
            ensure!(self.exited().is_none(), "NGINX has ended");
            sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        let id = self.master.as_ref().and_then(Child::id).context("NGINX has ended")?;
        Ok(kill(Pid::from_raw(id.try_into()?), signal)?)
    }

    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.master.as_mut()?.try_wait().ok()?
    }

    /// Lets open requests finish, for a while.
    pub async fn stop(&mut self) {
        for signal in [Signal::SIGQUIT, Signal::SIGTERM] {
            if let (Ok(()), Some(master)) = (self.signal(signal), &mut self.master) {
                let _ = timeout(QUIT_TIMEOUT, master.wait()).await;
            }
        }
    }
}
