// The macros that the generated functions use. This file is pasted at the top of each file of functions.

/// Evaluates its argument twice.
macro_rules! squared {
    ($e:expr) => { $e * $e };
}

macro_rules! total {
    ($($e:expr),+ $(,)?) => { 0u32 $(+ $e)+ };
}

macro_rules! larger {
    ($only:expr) => { $only };
    ($first:expr, $($rest:expr),+) => {{
        let (a, b) = ($first, larger!($($rest),+));
        if a > b { a } else { b }
    }};
}

/// Tests hygiene: declares variables with the same names as the caller's.
macro_rules! hiding {
    ($e:expr) => {{
        let (x, mut log) = (3u32, 1u32);
        log += $e;
        log * x
    }};
}

macro_rules! add_to {
    ($place:expr, $by:expr) => { $place += $by };
}

macro_rules! unless {
    ($cond:expr => $body:block) => { if !$cond $body };
}

/// Tests hygiene: declares a loop label with the same name as one of the caller's.
macro_rules! each {
    ($name:ident < $end:expr => $body:block) => {
        'l1: for $name in 0u32..$end {
            if $name == 1 {
                continue 'l1;
            }
            $body
        }
    };
}

macro_rules! or_else {
    ($option:expr, $otherwise:expr) => {
        match $option {
            Some(x) => x,
            None => $otherwise,
        }
    };
}
