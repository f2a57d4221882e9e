//! Fetching distilgpt2 from the Hugging Face hub, into the cache that Hugging Face's own libraries use.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use ureq::tls::{RootCerts, TlsConfig};

const MODEL: &str = "distilbert/distilgpt2";
/// The model's commit on the hub. A commit's files never change, so a cached file is used without asking the
/// hub.
const COMMIT: &str = "2290a62682d06624634c1f46a6ad5be0f47f38aa";

/// Returns the path of one of the model's files, after downloading it if it is not cached.
pub fn fetch(name: &str) -> Result<PathBuf> {
    let folder =
        cache()?.join(format!("models--{}", MODEL.replace('/', "--"))).join("snapshots").join(COMMIT);
    let path = folder.join(name);
    if !path.exists() {
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let url = format!("{}/{MODEL}/resolve/{COMMIT}/{name}", endpoint.trim_end_matches('/'));
        download(&url, &folder, name)
            .with_context(|| format!("cannot fetch {url} (`--model FOLDER` needs no network)"))?;
    }
    Ok(path)
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn cache() -> Result<PathBuf> {
    let under = |name, rest| variable(name).map(|folder| Path::new(&folder).join(rest));
    variable("HF_HUB_CACHE")
        .map(PathBuf::from)
        .or_else(|| under("HF_HOME", "hub"))
        .or_else(|| under("XDG_CACHE_HOME", "huggingface/hub"))
        .or_else(|| Some(env::home_dir()?.join(".cache/huggingface/hub")))
        .context("there is no home folder to keep the model in; set HF_HOME")
}

fn download(url: &str, folder: &Path, name: &str) -> Result<()> {
    let offline = variable("HF_HUB_OFFLINE").unwrap_or_default().to_lowercase();
    ensure!(!["1", "on", "yes", "true"].contains(&&*offline), "HF_HUB_OFFLINE is set");
    let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").map_or(Ok(30), |seconds| seconds.parse::<u32>());
    let patience =
        Duration::from_secs(seconds.context("HF_HUB_DOWNLOAD_TIMEOUT is not in whole seconds")?.into());
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, which public files can do without")]
    let crypto = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(crypto.into());
    let agent = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(patience))
        .timeout_per_read(Some(patience))
        .build()
        .new_agent();

    let body = agent.get(url).call()?.into_body();
    let size =
        body.content_length().map_or(String::new(), |bytes| format!(" ({:.1} MB)", bytes as f64 / 1e6));
    eprintln!("Downloading {name}{size} into {}", folder.display());
    fs::create_dir_all(folder)?;
    // Download to a temporary file, so that an interrupted download is not taken for the whole file.
    let mut partial = tempfile::NamedTempFile::new_in(folder)?;
    io::copy(&mut body.into_reader(), &mut partial)?;
    partial.persist(folder.join(name))?;
    Ok(())
}
