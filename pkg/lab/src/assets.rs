//! Finds or installs the programs that the lab runs.

use std::{
    env,
    fs::{self, File},
    io::{Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

use crate::process::run;

pub const KUBERNETES: &str = "1.34.3";
const CONDA_ETCD: &str = "etcd=3.4.16";
const RELEASE_ETCD: &str = "v3.5.21";
const RELEASE_HELM: &str = "v3.18.4";
const RELEASE_PROMETHEUS: &str = "2.53.4";
const PROGRAMS: [&str; 3] = ["etcd", "kube-apiserver", "kube-controller-manager"];

/// Where to look and where to fetch from.
pub struct Sources {
    /// Searched in order, before the cache.
    pub directories: Vec<PathBuf>,
    pub cache: PathBuf,
    /// The first that is in `directories` is used.
    pub installers: Vec<&'static str>,
    pub kubernetes_releases: String,
    pub etcd_releases: String,
    pub helm_releases: String,
    pub prometheus_releases: String,
}

impl Sources {
    pub fn from_env() -> Result<Self> {
        let path = env::var_os("PATH").unwrap_or_default();
        let directories =
            env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from).into_iter().chain(env::split_paths(&path));
        let home = || Some(env::home_dir()?.join(".cache"));
        let default = || Some(env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(home)?.join("shoal-lab"));
        Ok(Self {
            directories: directories.collect(),
            cache: env::var_os("SHOAL_LAB_CACHE").map(PathBuf::from).or_else(default).context("set SHOAL_LAB_CACHE")?,
            installers: vec!["micromamba", "mamba", "conda"],
            kubernetes_releases: "https://dl.k8s.io/release".into(),
            etcd_releases: "https://github.com/etcd-io/etcd/releases/download".into(),
            helm_releases: "https://get.helm.sh".into(),
            prometheus_releases: "https://github.com/prometheus/prometheus/releases/download".into(),
        })
    }

    fn find(&self, program: &str) -> Option<PathBuf> {
        let cached = fs::read_dir(&self.cache).into_iter().flatten().flatten().map(|entry| entry.path());
        // An install that was cut short has no marker, and is not used.
        let cached = cached.filter(|prefix| prefix.join(".complete").exists()).map(|prefix| prefix.join("bin"));
        self.directories
            .iter()
            .cloned()
            .chain(cached)
            .map(|directory| directory.join(program))
            .find(|path| path.is_file())
    }

    /// The paths of etcd, kube-apiserver and kube-controller-manager.
    pub fn control_plane(&self) -> Result<[PathBuf; 3]> {
        let found = || Some([self.find(PROGRAMS[0])?, self.find(PROGRAMS[1])?, self.find(PROGRAMS[2])?]);
        self.install(&format!("kubernetes-{KUBERNETES}"), found, |prefix| {
            self.conda(prefix, &[&format!("kubernetes-server={KUBERNETES}"), CONDA_ETCD]).or_else(|error| {
                eprintln!("{error:#}; downloading the official releases instead");
                self.download(&prefix.join("bin"))
            })
        })
    }

    /// The path of helm.
    pub fn helm(&self) -> Result<PathBuf> {
        self.install(
            "helm",
            || self.find("helm"),
            |prefix| {
                self.conda(prefix, &["kubernetes-helm"]).or_else(|_| {
                    let (bin, platform) = (prefix.join("bin"), format!("linux-{}", arch()?));
                    let url = format!("{}/helm-{RELEASE_HELM}-{platform}.tar.gz", self.helm_releases);
                    unpack(
                        &url,
                        &get(&format!("{url}.sha256sum"))?.read_to_string()?,
                        &format!("{platform}/helm"),
                        &bin,
                    )
                })
            },
        )
    }

    /// The path of promtool.
    pub fn promtool(&self) -> Result<PathBuf> {
        let download = |bin: &Path| {
            let name = format!("prometheus-{RELEASE_PROMETHEUS}.linux-{}", arch()?);
            unpack_listed(
                &format!("{}/v{RELEASE_PROMETHEUS}", self.prometheus_releases),
                "sha256sums.txt",
                &name,
                "promtool",
                bin,
            )
        };
        let install = |prefix: &Path| match self.unpack_debian(prefix, &["prometheus"]) {
            Ok(()) => Ok(fs::rename(prefix.join("usr/bin"), prefix.join("bin"))?),
            Err(_) => download(&prefix.join("bin")),
        };
        self.install("prometheus", || self.find("promtool"), install)
    }

    /// The path of a program that only the conda installers can supply.
    pub fn conda_program(&self, program: &str, package: &str) -> Result<PathBuf> {
        self.install(program, || self.find(program), |prefix| self.conda(prefix, &[package]))
    }

    /// A directory with these Debian packages unpacked into it. Nothing is installed on the machine.
    pub fn debian(&self, packages: &[&str]) -> Result<PathBuf> {
        let name = format!("debian-{}", &hex::encode(Sha256::digest(packages.join(" ")))[..8]);
        let found = || Some(self.cache.join(&name)).filter(|prefix| prefix.join(".complete").exists());
        self.install(&name, found, |prefix| self.unpack_debian(prefix, packages))
    }

    fn unpack_debian(&self, prefix: &Path, packages: &[&str]) -> Result<()> {
        let debs = tempfile::tempdir_in(&self.cache)?;
        let download = || run(Command::new("apt-get").arg("download").args(packages).current_dir(&debs));
        download().or_else(|_| run(Command::new("apt-get").arg("update")).and_then(|_| download()))?;
        fs::read_dir(&debs)?
            .try_for_each(|deb| run(Command::new("dpkg").arg("-x").arg(deb?.path()).arg(prefix)).map(drop))
    }

    fn install<T>(
        &self,
        name: &str,
        found: impl Fn() -> Option<T>,
        install: impl Fn(&Path) -> Result<()>,
    ) -> Result<T> {
        if let Some(found) = found() {
            return Ok(found);
        }
        fs::create_dir_all(&self.cache).with_context(|| format!("cannot create {}", self.cache.display()))?;
        // Tests start together, and only one may install.
        let lock = File::create(self.cache.join(".lock"))?;
        lock.lock()?;
        if found().is_none() {
            let prefix = self.cache.join(name);
            eprintln!("installing {name} into {}", self.cache.display());
            let _ = fs::remove_dir_all(&prefix);
            install(&prefix)?;
            File::create(prefix.join(".complete"))?;
        }
        found().with_context(|| format!("{name} was installed, but lacks a program"))
    }

    fn conda(&self, prefix: &Path, packages: &[&str]) -> Result<()> {
        let installer = self
            .installers
            .iter()
            .find_map(|name| self.find(name))
            .context("micromamba, mamba and conda are not on PATH")?;
        let flags = ["create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge", "-p"];
        run(Command::new(installer).args(flags).arg(prefix).args(packages)).map(drop)
    }

    fn download(&self, bin: &Path) -> Result<()> {
        let arch = arch()?;
        fs::create_dir_all(bin)?;
        for program in &PROGRAMS[1..] {
            let url = format!("{}/v{KUBERNETES}/bin/linux/{arch}/{program}", self.kubernetes_releases);
            fetch(&url, &get(&format!("{url}.sha256"))?.read_to_string()?, &bin.join(program))?;
        }
        let name = format!("etcd-{RELEASE_ETCD}-linux-{arch}");
        unpack_listed(&format!("{}/{RELEASE_ETCD}", self.etcd_releases), "SHA256SUMS", &name, "etcd", bin)
    }
}

/// Takes a program out of the archive `name` of a release whose checksums are all in the file `sums`.
fn unpack_listed(release: &str, sums: &str, name: &str, program: &str, bin: &Path) -> Result<()> {
    let (listed, archive) = (get(&format!("{release}/{sums}"))?.read_to_string()?, format!("{name}.tar.gz"));
    let sum =
        listed.lines().find(|line| line.ends_with(&archive)).with_context(|| format!("{sums} lacks {archive}"))?;
    unpack(&format!("{release}/{archive}"), sum, &format!("{name}/{program}"), bin)
}

fn arch() -> Result<&'static str> {
    match (env::consts::OS, env::consts::ARCH) {
        ("linux", "x86_64") => Ok("amd64"),
        ("linux", "aarch64") => Ok("arm64"),
        (os, arch) => bail!("there is no release for {os} on {arch}; install micromamba or set KUBEBUILDER_ASSETS"),
    }
}

/// Takes one file out of an archive.
fn unpack(url: &str, checksum: &str, member: &str, bin: &Path) -> Result<()> {
    fs::create_dir_all(bin)?;
    let archive = bin.join("archive.tar.gz");
    fetch(url, checksum, &archive)?;
    run(Command::new("tar").arg("-xzf").arg(&archive).arg("-C").arg(bin).args(["--strip-components=1", member]))?;
    Ok(fs::remove_file(archive)?)
}

fn get(url: &str) -> Result<ureq::Body> {
    // The provider that kube uses. With a second in the build, rustls would choose neither.
    #[allow(deprecated)]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).unversioned_rustls_crypto_provider(provider);
    let agent = ureq::Agent::config_builder().tls_config(tls.build()).build().new_agent();
    Ok(agent.get(url).call().with_context(|| format!("cannot download {url}"))?.into_body())
}

/// `checksum` is a line as `sha256sum` prints it.
fn fetch(url: &str, checksum: &str, to: &Path) -> Result<()> {
    let sha256 = checksum.split_whitespace().next().unwrap_or_default();
    let (mut body, mut file, mut hash) = (get(url)?.into_reader(), File::create(to)?, Sha256::new());
    let mut buffer = vec![0; 1 << 16];
    while let read @ 1.. = body.read(&mut buffer)? {
        hash.update(&buffer[..read]);
        file.write_all(&buffer[..read])?;
    }
    let actual = hex::encode(hash.finalize());
    if actual != sha256 {
        fs::remove_file(to)?;
        bail!("the checksum of {url} is {actual}, not the published {sha256}");
    }
    Ok(file.set_permissions(fs::Permissions::from_mode(0o755))?)
}

#[cfg(test)]
mod tests {
    use std::{io::BufRead, net::TcpListener};

    use super::*;

    /// Serves stand-ins for the releases on loopback, with checksums of `claimed` where given.
    fn sources(scratch: &Path, claimed: Option<&'static [u8]>) -> Sources {
        for arch in ["amd64", "arm64"] {
            let directory = scratch.join(format!("src/etcd-{RELEASE_ETCD}-linux-{arch}"));
            fs::create_dir_all(&directory).unwrap();
            fs::write(directory.join("etcd"), "the etcd").unwrap();
        }
        let names = ["amd64", "arm64"].map(|arch| format!("etcd-{RELEASE_ETCD}-linux-{arch}"));
        let archive =
            Command::new("tar").arg("-czf-").arg("-C").arg(scratch.join("src")).args(&names).output().unwrap().stdout;
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten().take(6) {
                let head: Vec<_> = std::io::BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|l| !l.is_empty())
                    .collect();
                let body = match head[0].split(' ').nth(1).unwrap() {
                    path if path.ends_with(".sha256") => {
                        hex::encode(Sha256::digest(claimed.unwrap_or(b"a server"))).into_bytes()
                    }
                    path if path.ends_with("SHA256SUMS") => names
                        .iter()
                        .flat_map(|name| {
                            format!("{}  {name}.tar.gz\n", hex::encode(Sha256::digest(&archive))).into_bytes()
                        })
                        .collect(),
                    path if path.ends_with(".tar.gz") => archive.clone(),
                    _ => b"a server".to_vec(),
                };
                write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len())
                    .unwrap();
                stream.write_all(&body).unwrap();
            }
        });
        let cache = scratch.join("cache");
        Sources {
            directories: Vec::new(),
            cache,
            installers: Vec::new(),
            kubernetes_releases: url.clone(),
            helm_releases: url.clone(),
            prometheus_releases: url.clone(),
            etcd_releases: url,
        }
    }

    #[test]
    fn without_an_installer_the_releases_are_downloaded_once() {
        let scratch = tempfile::tempdir().unwrap();
        let sources = sources(scratch.path(), None);
        let paths = sources.control_plane().unwrap();
        assert_eq!(paths.clone().map(|path| fs::read_to_string(path).unwrap()), ["the etcd", "a server", "a server"]);
        assert_eq!(sources.control_plane().unwrap(), paths);
    }

    #[test]
    fn a_wrong_checksum_installs_nothing() {
        let scratch = tempfile::tempdir().unwrap();
        let sources = sources(scratch.path(), Some(b"another"));
        assert!(sources.control_plane().unwrap_err().to_string().contains("checksum"));
        assert_eq!(sources.find("kube-apiserver"), None);
    }
}
