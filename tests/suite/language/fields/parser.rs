//! A parser of lines such as `GET -12.5`.

use pitchstone::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Element)]
enum Error {
    Empty,
    UnknownVerb,
    BadDigit { at: usize },
    Overflow,
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
enum Command {
    Get(i32),
    Quit,
}

#[kernel(host)]
fn number(text: &[u8]) -> Result<i32, Error> {
    let (sign, digits) = match text.first() {
        None => return Err(Error::Empty),
        Some(b'-') => (-1, &text[1..]),
        Some(_) => (1, text),
    };
    let mut value: i32 = 0;
    for (at, &byte) in digits.iter().enumerate() {
        let digit = (byte as char).to_digit(10).ok_or(Error::BadDigit { at })?;
        value = value.checked_mul(10).and_then(|v| v.checked_add(digit as i32)).ok_or(Error::Overflow)?;
    }
    Ok(sign * value)
}

#[kernel(host)]
fn command(line: &[u8]) -> Result<Command, Error> {
    let end = line.iter().position(|b| b.is_ascii_whitespace()).unwrap_or(line.len());
    let (verb, rest) = line.split_at(end);
    if verb == b"QUIT" {
        Ok(Command::Quit)
    } else if verb.eq_ignore_ascii_case(b"get") {
        number(rest.trim_ascii()).map(Command::Get)
    } else {
        Err(Error::UnknownVerb)
    }
}

#[kernel]
fn parse(text: Pull<u8>, starts: Pull<u32>) -> Push<Result<Command, Error>> {
    text.segments(starts).per_thread(|line| command(&line))
}

#[test]
fn lines_are_parsed() -> pitchstone::Result<()> {
    let lines = ["GET 12", "get  -340 ", "QUIT", "", "GET", "GET 1x", "GET 99999999999", "PUT 1"];
    let mut starts = vec![0];
    lines.iter().for_each(|line| starts.push(starts[starts.len() - 1] + line.len() as u32));
    let cuda = Cuda::new()?;
    let parsed = cuda
        .capture(64, parse)?
        .call((&cuda.copy_in(lines.concat().as_bytes())?, &cuda.copy_in(&starts)?))?;
    let parsed = parsed.copy_out()?;
    assert_eq!(parsed, lines.map(|line| command(line.as_bytes())));
    assert_eq!(parsed[..2], [Ok(Command::Get(12)), Ok(Command::Get(-340))]);
    Ok(())
}
