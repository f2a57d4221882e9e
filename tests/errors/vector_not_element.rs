use pitchstone::prelude::*;

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    cuda.copy_in(&["one", "two"])?;
    Ok(())
}
