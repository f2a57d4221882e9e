//! Tests downloads, from a mock hub on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::{fs, thread};

use tempfile::TempDir;

use crate::command::{gpt2, refuses, succeeds};
use crate::tiny::Tiny;

/// Serves the files in `folder`, and returns the server's address. The weights lack their last `lost` bytes.
fn serve(folder: TempDir, lost: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    // The server's thread never ends, so it owns the files' contents and not the folder, which can then be
    // deleted.
    let files = ["config.json", "tokenizer.json", "model.safetensors"]
        .map(|name| (format!("/{name} "), fs::read(folder.path().join(name)).ok()));
    thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            assert!(request.starts_with("GET /distilbert/distilgpt2/resolve/"), "{request}");
            let (name, file) = files.iter().find(|(name, _)| request.contains(name)).unwrap();
            let (status, body) = file.as_ref().map_or(("404 Not Found", &[][..]), |file| ("200 OK", file));
            write!(
                stream,
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                body.len()
            )
            .unwrap();
            stream.write_all(&body[..body.len() - if name.contains("model") { lost } else { 0 }]).unwrap();
        }
    });
    address
}

fn from_hub(address: &str, home: &Path) -> Command {
    let mut command = gpt2(1, "o");
    command.env("HF_ENDPOINT", address).env("HF_HOME", home).env("NO_PROXY", "*");
    command.env_remove("HF_HUB_CACHE").env_remove("HF_HUB_OFFLINE");
    command
}

#[test]
fn a_download_is_kept_only_if_it_is_whole() {
    let (tiny, home) = (Tiny::reciting([b'k'.into()]), TempDir::new().unwrap());
    let (broken, sound) = (serve(tiny.save(), 100), serve(tiny.save(), 0));
    refuses(&mut from_hub(&broken, home.path()), &["cannot fetch", "model.safetensors"]);
    refuses(
        from_hub(&sound, home.path()).env("HF_HUB_OFFLINE", "1"),
        &["model.safetensors", "HF_HUB_OFFLINE"],
    );

    let (output, log) = succeeds(&mut from_hub(&sound, home.path()));
    assert_eq!((&*output, log.matches("Downloading").count()), ("ok\n", 1));
    let mut cached = from_hub(&broken, &home.path().join("elsewhere"));
    assert_eq!(succeeds(cached.env("HF_HUB_CACHE", home.path().join("hub"))).0, "ok\n");
}

#[test]
fn a_file_that_the_hub_lacks_is_named() {
    let (folder, home) = (Tiny::random().save(), TempDir::new().unwrap());
    fs::remove_file(folder.path().join("tokenizer.json")).unwrap();
    refuses(&mut from_hub(&serve(folder, 0), home.path()), &["tokenizer.json", "404", "--model"]);
}
