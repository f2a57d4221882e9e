use pitchstone::prelude::*;

#[kernel]
fn clear(m: Mutable<u32>) {
    m.update(|_, _| 0);
}

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    let clear = cuda.capture(256, clear)?;
    let m = cuda.vector::<u32>(8)?;
    exec!(clear <> m)?;
    Ok(())
}
