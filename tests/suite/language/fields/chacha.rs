//! The ChaCha20 block function.

use pitchstone::prelude::*;

const SIGMA: &[u8; 16] = b"expand 32-byte k";

macro_rules! quarter {
    ($x:ident: $($a:literal $b:literal $c:literal $d:literal),+) => {$(
        for (left, right) in [(16, 12), (8, 7)] {
            $x[$a] = $x[$a].wrapping_add($x[$b]);
            $x[$d] = ($x[$d] ^ $x[$a]).rotate_left(left);
            $x[$c] = $x[$c].wrapping_add($x[$d]);
            $x[$b] = ($x[$b] ^ $x[$c]).rotate_left(right);
        }
    )+};
}

#[kernel]
fn words(bytes: &[u8], out: &mut [u32]) {
    for (word, chunk) in out.iter_mut().zip(bytes.chunks_exact(4)) {
        *word = u32::from_le_bytes(chunk.try_into().unwrap());
    }
}

#[kernel]
fn keystream(key: [u8; 32], nonce: [u8; 12], blocks: usize) -> Push<[u8; 64]> {
    Pull::indices(blocks).per_thread(|counter| {
        let mut state = [0u32; 16];
        words(SIGMA, &mut state[..4]);
        words(&key, &mut state[4..12]);
        state[12] = counter as u32;
        words(&nonce, &mut state[13..]);
        let mut x = state;
        for _ in 0..10 {
            quarter!(x: 0 4 8 12, 1 5 9 13, 2 6 10 14, 3 7 11 15);
            quarter!(x: 0 5 10 15, 1 6 11 12, 2 7 8 13, 3 4 9 14);
        }
        let mut out = [0u8; 64];
        for (i, chunk) in out.chunks_exact_mut(4).enumerate() {
            chunk.copy_from_slice(&x[i].wrapping_add(state[i]).to_le_bytes());
        }
        out
    })
}

/// The test vector of section 2.3.2 of RFC 8439.
#[test]
fn chacha_gives_the_published_block() -> pitchstone::Result<()> {
    let (key, nonce) = (std::array::from_fn(|i| i as u8), [0, 0, 0, 9, 0, 0, 0, 0x4a, 0, 0, 0, 0]);
    let blocks = Cuda::new()?.capture(32, keystream)?.call((key, nonce, 2))?.copy_out()?;
    assert_eq!(blocks[1][..8], [0x10, 0xf1, 0xe7, 0xe4, 0xd1, 0x3b, 0x59, 0x15]);
    assert_eq!(blocks[1][60..], [0xa2, 0x50, 0x3c, 0x4e]);
    Ok(())
}
