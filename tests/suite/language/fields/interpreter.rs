//! A stack machine that runs one program on many inputs, as in genetic programming.

use pitchstone::prelude::*;

#[derive(Clone, Copy, Element)]
enum Op {
    Input,
    Push(i64),
    Add,
    Mul,
    Div,
    Dup,
    JumpIfPositive(i8),
}

#[kernel(host)]
fn run(code: &[Op], input: i64) -> Option<i64> {
    use Op::*;
    let (mut stack, mut depth, mut pc) = ([0i64; 8], 0usize, 0usize);
    for _fuel in 0..200 {
        let Some(&op) = code.get(pc) else { return stack[..depth].last().copied() };
        pc += 1;
        let mut pop = || {
            depth = depth.checked_sub(1)?;
            Some(stack[depth])
        };
        let value = match op {
            Input => input,
            Push(n) => n,
            Add => pop()?.checked_add(pop()?)?,
            Mul => pop()?.checked_mul(pop()?)?,
            Div => pop()?.checked_div(pop()?)?,
            Dup => *stack[..depth].last()?,
            JumpIfPositive(by) => {
                if pop()? > 0 {
                    pc = pc.checked_add_signed(by.into())?;
                }
                continue;
            }
        };
        *stack.get_mut(depth)? = value;
        depth += 1;
    }
    None
}

#[test]
fn programs_are_interpreted() -> pitchstone::Result<()> {
    use Op::*;
    // The program counts down by threes, divides 60 by what is left, and multiplies by the input.
    let code = [Input, Push(-3), Add, Dup, JumpIfPositive(-4), Push(60), Div, Input, Mul];
    let (cuda, inputs) = (Cuda::new()?, Vec::from_iter((-5..200).chain([i64::MIN])));
    let kernel =
        cuda.capture(64, kernel_fn!(|code: Pull<Op>, xs: Pull<i64>| xs.map(|x| run(&code, x)).push()))?;
    let results = kernel.call((&cuda.copy_in(&code)?, &cuda.copy_in(&inputs)?))?.copy_out()?;
    assert_eq!(results, inputs.iter().map(|&x| run(&code, x)).collect::<Vec<_>>());
    assert_eq!(results[9..12], [Some(60 / -2 * 4), Some(-60 * 5), None]);
    Ok(())
}
