//! Entry points: what their parameters and results are to the CUDA function.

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
    /// Its signature as written, such as `fn(f32, Pull<f32>) -> Push<f32>`.
    type Signature;

    /// Runs it, and gives what it recorded.
    #[doc(hidden)]
    #[track_caller]
    fn record(self, threads: u32) -> Result<Kernel, Fault>
    where
        Self: Sized,
    {
        self.record_to(Purpose::Run, threads)
    }

    /// Runs it for this purpose, and gives what it recorded.
    #[doc(hidden)]
    fn record_to(self, purpose: Purpose, threads: u32) -> Result<Kernel, Fault>;
}

/// A type that an entry point may take.
#[diagnostic::on_unimplemented(
    message = "an entry point cannot take `{Self}`",
    note = "its parameters are elements, and `Pull`s and `Mutable`s of elements"
)]
pub trait Parameter: Stage {
    /// Adds the CUDA parameters of the argument at position `arg`.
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

/// What an entry point may return.
#[diagnostic::on_unimplemented(
    message = "an entry point cannot return `{Self}`",
    note = "return a `Push`, a tuple of them, or nothing: call `.push()` on a `Pull`, or \
            `Pull::once(x).push()` on one value"
)]
pub trait Results {
    /// Writes each result to an output.
    #[doc(hidden)]
    fn write(self);
}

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

/// The name of a function, or of the function around a closure.
fn name_of<F>() -> &'static str {
    let path = type_name::<F>().trim_start_matches('<');
    let path = path.split('<').next().unwrap_or(path);
    path.rsplit("::").find(|segment| !segment.starts_with('{')).unwrap_or(path)
}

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
