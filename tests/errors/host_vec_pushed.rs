use pitchstone::prelude::*;

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    let mut seen: Vec<u32> = Vec::new();
    cuda.capture(32, kernel_fn!(|| seen.clear()))?;
    Ok(())
}
