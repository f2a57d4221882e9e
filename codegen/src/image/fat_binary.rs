//! Reads a fat binary: a header, and then members that each have a header of their own.
//!
//! NVIDIA does not document the layout, and no crate reads it. These are the fields that we use, as CUDA 12 and 13
//! write them. All are little-endian.
//!
//! | Header of | Offset | Bytes | Field |
//! |---|---|---|---|
//! | the file | 0 | 4 | [`MAGIC`] |
//! | | 6 | 2 | the length of this header |
//! | | 8 | 8 | the length of all the members |
//! | a member | 0 | 2 | the kind: 1 for PTX, 2 for a cubin |
//! | | 4 | 4 | the length of this header |
//! | | 8 | 8 | the length of the contents |
//! | | 28 | 4 | the architecture: 90 for `sm_90` |
//! | | 40 | 8 | flags |

pub(super) const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
pub(super) const HEADER_LEN: usize = 16;

/// The shortest header of a member that has all the fields above.
const MEMBER_HEADER_LEN: usize = 48;

/// The flags of the two methods of compression.
const COMPRESSED: usize = 0x2000 | 0x8000;

/// What a member of a fat binary holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberKind {
    /// PTX text that ends in NUL.
    Ptx,
    /// An ELF file of machine code.
    Cubin,
    /// Something that we do not read, such as the IR for link-time optimisation.
    Other,
}

/// One member of a fat binary.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    /// Whether the member is PTX or a cubin.
    pub kind: MemberKind,
    /// The number of the architecture that the member was compiled for: 90 for `sm_90`.
    pub arch: u32,
    /// Whether `contents` are compressed, in which case we cannot read them.
    pub is_compressed: bool,
    /// The bytes after the member's header.
    pub contents: &'a [u8],
}

/// Reads the little-endian number of `size` bytes at `offset`.
fn field(bytes: &[u8], offset: usize, size: usize) -> Option<usize> {
    let mut number = [0; 8];
    number[..size].copy_from_slice(bytes.get(offset..offset + size)?);
    u64::from_le_bytes(number).try_into().ok()
}

pub(super) fn declared_len(header: &[u8]) -> Option<usize> {
    field(header, 6, 2)?.checked_add(field(header, 8, 8)?)
}

/// Returns the members of a fat binary in order, or `None` if the binary is damaged or cut short.
pub fn members(fat_binary: &[u8]) -> Option<Vec<Member<'_>>> {
    let mut rest = fat_binary.get(field(fat_binary, 6, 2)?..declared_len(fat_binary)?)?;
    let mut members = Vec::new();
    while !rest.is_empty() {
        let header_len = field(rest, 4, 4).filter(|&len| len >= MEMBER_HEADER_LEN)?;
        let (header, body) = rest.split_at_checked(header_len)?;
        let (contents, after) = body.split_at_checked(field(header, 8, 8)?)?;
        let kind = match field(header, 0, 2)? {
            1 => MemberKind::Ptx,
            2 => MemberKind::Cubin,
            _ => MemberKind::Other,
        };
        let (arch, flags) = (field(header, 28, 4)?.try_into().ok()?, field(header, 40, 8)?);
        members.push(Member { kind, arch, is_compressed: flags & COMPRESSED != 0, contents });
        rest = after;
    }
    Some(members)
}
