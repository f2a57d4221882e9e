//! Entry points: binds a kernel function's parameters and results to the parameters of the CUDA function.
//!
//! An element parameter becomes one CUDA parameter for each of its scalars. A `Pull` or a `Mutable` becomes a
//! pointer and a length. Each returned `Push` is written to an output buffer, whose length the host must be
//! able to compute before the launch.

use std::any::type_name;
use std::panic::Location;

use pitchstone_codegen::ir::{self, Buffer, Fault, Kernel, Param, Role, Space};

use crate::array::{Mutable, Pull, Push, Storage, hoist_lengths, together};
use crate::capture::recorder::{self, Purpose, build, fail};
use crate::value::element::{Element, layout};
use crate::value::number::Exp;
use crate::value::{Leaf, Stage, Value, from_leaves};

/// A function that can be captured as a kernel: one marked `#[kernel]`, or made by `kernel_fn!`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be captured as a kernel",
    label = "not an entry point",
    note = "an entry point is marked `#[kernel]`, or written as `kernel_fn!(|..| ..)`",
    note = "it takes up to 16 elements, `Pull`s and `Mutable`s",
    note = "it returns a `Push`, a tuple of them, or nothing: write `xs.push()` for a `Pull`, and \
            `Pull::once(x).push()` for one value"
)]
pub trait KernelFn<Args>: Send {
    /// The function's signature as the user wrote it, such as `fn(f32, Pull<f32>) -> Push<f32>`.
    type Signature;

    /// Runs the function on staged arguments, and returns the IR that it recorded for blocks of `threads`
    /// threads.
    #[doc(hidden)]
    #[track_caller]
    fn record(self, threads: u32) -> Result<Kernel, Fault>
    where
        Self: Sized,
    {
        self.record_to(Purpose::Run, threads)
    }

    /// Records the function as `record` does, on the thread that suits `purpose`.
    #[doc(hidden)]
    fn record_to(self, purpose: Purpose, threads: u32) -> Result<Kernel, Fault>;
}

/// A type that an entry point may take.
#[diagnostic::on_unimplemented(
    message = "an entry point cannot take `{Self}`",
    note = "its parameters are elements, and `Pull`s and `Mutable`s of elements"
)]
pub trait Parameter: Stage {
    /// Adds the CUDA parameters for the argument at position `arg`, and returns the staged value that reads
    /// them.
    #[doc(hidden)]
    fn declare(arg: usize) -> Self::Exp;
}

impl<T: Element> Parameter for T {
    fn declare(arg: usize) -> T::Exp {
        from_leaves(layout::<T>().fields.into_iter().map(|field| {
            build(|builder| {
                let temp = builder.temp(field.ty);
                builder.param(Param::Field { temp, arg, offset: field.offset });
                Leaf::Scalar(temp.into())
            })
        }))
    }
}

/// Adds the pointer and length parameters of an array argument, and returns its storage and length.
fn array<T: Element>(role: Role, arg: usize) -> (Storage<T>, Exp<usize>) {
    build(|builder| {
        let buffer = builder.kernel.new_buffer(Buffer {
            name: None,
            layout: layout::<T>(),
            space: Space::Global(role),
        });
        let temp = builder.temp(ir::Type::U64);
        builder.param(Param::Pointer(buffer));
        builder.param(Param::Len { temp, arg });
        (Storage::global(buffer), Exp::new(temp.into()))
    })
}

impl<T: Element> Parameter for Pull<T> {
    fn declare(arg: usize) -> Pull<T> {
        let (storage, len) = array(Role::Input(arg), arg);
        storage.pull(len)
    }
}

impl<T: Element> Parameter for Mutable<T> {
    fn declare(arg: usize) -> Mutable<T> {
        let (storage, len) = array(Role::Mutable(arg), arg);
        Mutable::over(storage, len)
    }
}

/// A type that an entry point may return.
#[diagnostic::on_unimplemented(
    message = "an entry point cannot return `{Self}`",
    note = "return a `Push`, a tuple of them, or nothing: call `.push()` on a `Pull`, or \
            `Pull::once(x).push()` on one value"
)]
pub trait Results {
    /// Records the stores of each result to its output buffer.
    #[doc(hidden)]
    fn write(self);
}

/// Allocates output number `index`, and records the stores of `push` to it.
fn write_output<T: Element>(push: Push<T>, index: usize) {
    push.blame();
    let role = Role::Output { index, may_have_holes: push.may_have_holes() };
    let Some(output) = Storage::<T>::allocate(role, push.len()) else {
        fail(
            "the length of this output depends on data or on a loop, but the host must know it before the launch; \
             compute it from scalar arguments and lengths, or write to a `Mutable`",
        )
    };
    push.run(move |i, x| output.store(i, x));
}

impl<T: Element> Results for Push<T> {
    fn write(self) {
        write_output(self, 0);
    }
}

macro_rules! tuple_results {
    ($($T:ident $i:tt),*) => {
        impl<$($T: Element),*> Results for ($(Push<$T>,)*) {
            fn write(self) {
                $(write_output(self.$i, $i);)*
            }
        }
    };
}

for_tuples!(tuple_results);

/// Returns the name of the function `F`, or of the enclosing function if `F` is a closure.
fn name_of<F>() -> &'static str {
    let path = type_name::<F>().trim_start_matches('<');
    let path = path.split('<').next().unwrap_or(path);
    path.rsplit("::").find(|segment| !segment.starts_with('{')).unwrap_or(path)
}

/// Implements `KernelFn` for functions of each number of parameters from 0 to 16.
macro_rules! kernel_fn {
    ([$($A:ident $i:tt)*]) => {
        impl<Function, R: Results, $($A: Value<Host: Parameter>),*> KernelFn<($($A,)*)> for Function
        where
            Function: FnOnce($($A),*) -> R + Send,
        {
            type Signature = fn($($A::Host),*) -> R;

            #[track_caller]
            fn record_to(self, purpose: Purpose, threads: u32) -> Result<Kernel, Fault> {
                let run = || {
                    together(|| self($(<$A::Host>::declare($i)),*).write());
                    hoist_lengths();
                };
                recorder::record(name_of::<Function>(), (threads, purpose), Location::caller(), run)
            }
        }
    };
    ([$($A:ident $i:tt)*] $Next:ident $next:tt $($rest:tt)*) => {
        kernel_fn!([$($A $i)*]);
        kernel_fn!([$($A $i)* $Next $next] $($rest)*);
    };
}

kernel_fn!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11 M 12 N 13 O 14 P 15);
