//! A bundle's bytes.
//!
//! Every version keeps the envelope, so that each can tell another's bundle from a damaged one: [`MAGIC`], the SHA-256
//! of all that follows it, and Pitchstone's version with a newline. The rest is numbers of 8 bytes, and byte strings
//! after their lengths.

use std::ops::Range;

use pitchstone_codegen::Program;
use pitchstone_codegen::toolchain::{Arch, Compiled};
use sha2::{Digest, Sha256};

use super::signature;
use crate::Result;
use crate::error::refuse;

const MAGIC: &[u8] = b"Pitchstone bundle\n";
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub type Key = [u8; 32];

pub struct Contents {
    /// The major version of the CUDA toolkit that compiled it.
    pub cuda_major: u32,
    pub entries: Vec<Entry>,
}

/// One kernel. All but its key and its images is for messages.
pub struct Entry {
    pub key: Key,
    pub name: String,
    pub threads: u32,
    pub signature: String,
    pub images: Vec<Image>,
}

/// One kernel for one architecture. The ranges are of the bundle's bytes, and may overlap.
pub struct Image {
    pub arch: String,
    pub code: Range<usize>,
    pub ptx: Range<usize>,
    pub log: String,
}

/// Names a kernel's CUDA C. Its citations are left out: they hold Rust's paths, which depend on where a crate is built.
pub fn key(Program { source, source_map, .. }: &Program) -> Key {
    let mut hash = Sha256::new();
    let lines = source.split_inclusive('\n').enumerate();
    lines.filter(|&(index, _)| !source_map.is_citation(index)).for_each(|(_, line)| hash.update(line));
    hash.finalize().into()
}

fn seal(version: &str, body: &[u8]) -> Vec<u8> {
    let sealed = [version.as_bytes(), b"\n", body].concat();
    [MAGIC, &Sha256::digest(&sealed)[..], &sealed].concat()
}

#[derive(Default)]
struct Writer(Vec<u8>);

impl Writer {
    fn number(&mut self, number: usize) {
        self.0.extend((number as u64).to_le_bytes());
    }

    fn bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.number(bytes.as_ref().len());
        self.0.extend(bytes.as_ref());
    }
}

/// `compiled` has each program for each architecture, in that order.
pub fn write(cuda_major: u32, programs: &[Program], archs: &[Arch], compiled: &[Compiled]) -> Vec<u8> {
    let mut to = Writer::default();
    to.number(cuda_major as usize);
    to.number(programs.len());
    for (program @ Program { kernel, .. }, compiled) in programs.iter().zip(compiled.chunks(archs.len())) {
        to.bytes(key(program));
        to.bytes(&kernel.name);
        to.number(kernel.threads as usize);
        to.bytes(signature::describe(kernel));
        to.number(archs.len());
        for (arch, Compiled { image, ptx, log, .. }) in archs.iter().zip(compiled) {
            to.bytes(arch.to_string());
            // A fat binary already holds its PTX, which is then not stored again.
            let inside = image.windows(ptx.len().max(1)).position(|window| window == ptx.as_bytes());
            to.bytes([&image[..], if inside.is_some() { &[][..] } else { ptx.as_bytes() }].concat());
            [image.len(), inside.unwrap_or(image.len()), ptx.len()].into_iter().for_each(|it| to.number(it));
            to.bytes(log);
        }
    }
    seal(VERSION, &to.0)
}

struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
}

/// The `len` bytes that start `offset` into `whole`, if it has them.
fn part(whole: &Range<usize>, offset: usize, len: usize) -> Option<Range<usize>> {
    let start = whole.start.checked_add(offset)?;
    Some(start..start.checked_add(len).filter(|&end| end <= whole.end)?)
}

impl Reader<'_> {
    fn take(&mut self, len: usize) -> Option<Range<usize>> {
        part(&(0..self.bytes.len()), self.at, len).inspect(|taken| self.at = taken.end)
    }

    fn number<N: TryFrom<u64>>(&mut self) -> Option<N> {
        u64::from_le_bytes(self.bytes[self.take(8)?].try_into().ok()?).try_into().ok()
    }

    fn range(&mut self) -> Option<Range<usize>> {
        self.number().and_then(|len| self.take(len))
    }

    fn text(&mut self) -> Option<String> {
        str::from_utf8(&self.bytes[self.range()?]).ok().map(str::to_owned)
    }

    fn list<T>(&mut self, item: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number::<usize>()?).map(|_| item(self)).collect()
    }

    fn image(&mut self) -> Option<Image> {
        let (arch, both) = (self.text()?, self.range()?);
        let (code, ptx) = (part(&both, 0, self.number()?)?, part(&both, self.number()?, self.number()?)?);
        Some(Image { arch, code, ptx, log: self.text()? })
    }

    fn entry(&mut self) -> Option<Entry> {
        let (key, name, threads) = (self.bytes[self.range()?].try_into().ok()?, self.text()?, self.number()?);
        Some(Entry { key, name, threads, signature: self.text()?, images: self.list(Self::image)? })
    }

    fn contents(&mut self) -> Option<Contents> {
        let contents = Contents { cuda_major: self.number()?, entries: self.list(Self::entry)? };
        (self.at == self.bytes.len()).then_some(contents)
    }
}

pub fn read(bytes: &[u8]) -> Result<Contents> {
    let Some(rest) = bytes.strip_prefix(MAGIC) else {
        refuse!(InvalidInput, "these {} bytes are not a bundle; `Bundle::builder` makes one", bytes.len())
    };
    let intact = rest.split_first_chunk::<32>().filter(|(sum, sealed)| Sha256::digest(sealed)[..] == sum[..]);
    let Some((_, sealed)) = intact else {
        refuse!(
            InvalidInput,
            "the bundle is damaged or cut short, since it fails its checksum; build it again"
        )
    };
    let version = sealed.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let at = bytes.len() - sealed.len() + version.len() + 1;
    let advice = "build it again with the Pitchstone that loads it";
    if version != VERSION.as_bytes() {
        let version = String::from_utf8_lossy(version);
        refuse!(InvalidInput, "the bundle is of Pitchstone {version}, and this is {VERSION}; {advice}");
    }
    match (Reader { bytes, at }).contents() {
        Some(contents) => Ok(contents),
        None => refuse!(InvalidInput, "the bundle is of another build of Pitchstone {VERSION}; {advice}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(bytes: &[u8]) -> String {
        read(bytes).err().expect("it is refused").to_string()
    }

    #[test]
    fn another_version_is_named_whatever_its_body() {
        let message = complaint(&seal("9.8.7", b"some later format"));
        assert!(message.contains("Pitchstone 9.8.7") && message.contains(VERSION), "{message}");
    }

    #[test]
    fn a_sound_envelope_round_a_wrong_body_is_refused() {
        let compiled = Compiled::prebuilt(b"code".to_vec(), Some("ptx".into()), "log".into());
        let program = Program {
            kernel: Default::default(),
            source: String::new(),
            source_map: Default::default(),
            plan: Default::default(),
            dumps: String::new(),
            recorded: None,
        };
        let whole = write(13, &[program], &[Arch::SM_90], &[compiled]);
        let Image { code, ptx, .. } = &read(&whole).unwrap().entries[0].images[0];
        assert_eq!((&whole[code.clone()], &whole[ptx.clone()]), (&b"code"[..], &b"ptx"[..]));

        let body = &whole[MAGIC.len() + 32 + VERSION.len() + 1..];
        let huge = [&body[..8], &[0xff; 16]].concat();
        let longer = [body, &[0]].concat();
        for wrong in (0..body.len()).map(|len| &body[..len]).chain([&huge[..], &longer]) {
            assert!(complaint(&seal(VERSION, wrong)).contains("another build"));
        }
    }
}
