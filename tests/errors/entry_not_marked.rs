use pitchstone::prelude::*;

fn twice(x: f32) {
    println!("{}", x + x);
}

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    cuda.capture(256, twice)?;
    Ok(())
}
