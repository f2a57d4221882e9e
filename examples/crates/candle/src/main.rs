//! Runs a custom op among candle's own ops, and checks it against a softmax made of those. With the feature
//! `cuda` it also runs on GPU 0.

mod softmax;

use candle_core::{D, Device, Result, Tensor, Var};
use softmax::Softmax;

/// Computes the softmax with candle's own operations.
fn reference(xs: &Tensor) -> Result<Tensor> {
    let weights = xs.broadcast_sub(&xs.max_keepdim(D::Minus1)?)?.exp()?;
    weights.broadcast_div(&weights.sum_keepdim(D::Minus1)?)
}

fn assert_close(ours: &Tensor, theirs: &Tensor) -> Result<()> {
    let errors = (ours.to_device(&Device::Cpu)? - theirs)?.abs()?.flatten_all()?.to_vec1::<f32>()?;
    assert!(!errors.is_empty() && errors.iter().all(|&error| error < 1e-5), "{ours} differs from {theirs}");
    Ok(())
}

/// Checks the forward pass, with candle's kernels before and after the op, on an input that starts in the
/// middle of its storage.
fn forward(xs: &Tensor, device: &Device) -> Result<()> {
    let model = |xs: &Tensor, op: &dyn Fn(&Tensor) -> Result<Tensor>| {
        op(&xs.affine(2.0, 1.0)?.narrow(0, 1, 3)?)?.affine(3.0, 0.0)
    };
    let on_device = xs.to_device(device)?;
    assert_close(&model(&on_device, &|xs| xs.apply_op1(Softmax))?, &model(xs, &reference)?)?;
    assert!(on_device.t()?.apply_op1(Softmax).is_err_and(|error| error.to_string().contains("contiguous")));
    println!("forward on {:?}: as candle's own", device.location());
    Ok(())
}

fn main() -> Result<()> {
    let xs = Tensor::randn(0f32, 1.0, (5, 70), &Device::Cpu)?;
    forward(&xs, &Device::Cpu)?;

    let variable = Var::from_tensor(&xs)?;
    let [ours, theirs] =
        [variable.apply_op1(Softmax)?, reference(&variable)?].map(|out| out.sqr()?.sum_all()?.backward());
    assert_close(
        ours?.get(&variable).expect("it has a gradient"),
        theirs?.get(&variable).expect("it has a gradient"),
    )?;
    println!("backward: as candle's own");

    if cfg!(feature = "cuda") {
        // This device uses CUDA's per-thread default stream, so each host thread has a different stream.
        let device = Device::new_cuda(0)?;
        forward(&xs, &device)?;
        std::thread::scope(|scope| scope.spawn(|| forward(&xs, &device)).join().expect("it does not panic"))?;
        forward(&xs, &Device::new_cuda_with_stream(0)?)?;
    }
    Ok(())
}
