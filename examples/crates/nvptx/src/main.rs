//! Kernels that rustc compiled from the crate `gpu`, beside one of Pitchstone's.

use pitchstone::interop::{Foreign, ForeignKernel};
use pitchstone::prelude::*;

const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/gpu.ptx"));

type Gather = ForeignKernel<fn(Pull<f32>, Pull<u32>) -> Push<f32>>;
type Parse = ForeignKernel<fn(Pull<[u8; 4]>) -> Push<u32>>;

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    // SAFETY: the types match the kernels' signatures, and both kernels check every index against its length.
    let (gather, parse): (Gather, Parse) =
        unsafe { (Foreign::ptx(PTX).load(&cuda, "gather")?, Foreign::ptx(PTX).load(&cuda, "parse")?) };
    let halve = cuda.capture(64, kernel_fn!(|xs: Pull<u32>| xs.map(|x| x / 2).push()))?;

    let (mut numbers, mut found) = (cuda.vector::<u32>(3)?, cuda.vector::<f32>(3)?);
    launch!(numbers <== parse <> cuda.copy_in(&[*b"0004", *b"+002", *b"0000"])?)?;
    let table = cuda.copy_in(&[0.5, 1.5, 2.5])?;
    launch!(found <== gather <> table <> halve.call((&numbers,))?)?;
    assert_eq!(found.copy_out()?, [2.5, 1.5, 0.5]);
    println!("{:?}", found.copy_out()?);

    // Index 4 is out of bounds. On a GPU this trap ends the context, so it comes last.
    let error = launch!(found <== gather <> table <> numbers).and_then(|()| found.copy_out()).unwrap_err();
    println!("as it should: {error}");
    Ok(())
}
