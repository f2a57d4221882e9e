use pitchstone::prelude::*;

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    let mut total = 0u32;
    cuda.capture(32, kernel_fn!(|xs: Pull<u32>| total += xs[0]))?;
    Ok(())
}
