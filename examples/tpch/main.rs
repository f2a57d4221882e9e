//! The first query of TPC-H, a filter and a grouped aggregate: `cargo run --example tpch [SCALE]`.
//!
//! ```sql
//! select l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice), sum(l_extendedprice * (1 - l_discount)),
//!     sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)), avg(l_quantity), avg(l_extendedprice), avg(l_discount), count(*)
//! from lineitem where l_shipdate <= date '1998-12-01' - interval '90' day
//! group by l_returnflag, l_linestatus order by l_returnflag, l_linestatus
//! ```
//!
//! `argsort` brings each group's rows together. One kernel then gathers them, filters them, and reduces them
//! by key. A scale of 1 has six million rows. Money is counted in integers, so the sums are exact.

use std::collections::BTreeMap;
use std::error::Error;

use pitchstone::algorithms::argsort;
use pitchstone::prelude::*;
use tpchgen::distribution::Distributions;
use tpchgen::generators::LineItemGenerator;
use tpchgen::text::TextPool;

/// 2 September 1998, in days since 1970.
const LAST_DAY: i32 = 10_471;

/// The greatest scale at which the sums fit in an `i64`.
const MOST_SCALE: f64 = 50.0;

/// The return flag and the line status.
type Group = [u8; 2];

/// One row of `lineitem`. The price is in cents, and the discount and the tax are in hundredths.
#[derive(Clone, Copy, Element)]
struct Line {
    shipped: i32,
    quantity: i32,
    price: i32,
    discount: i16,
    tax: i16,
}

/// Returns a row's terms of the six sums: quantity, price, discounted price, charge, discount and count.
#[kernel]
fn terms(line: Line) -> [i64; 6] {
    let discounted = line.price as i64 * (100 - line.discount as i64);
    [
        line.quantity as i64,
        line.price as i64,
        discounted,
        discounted * (100 + line.tax as i64),
        line.discount as i64,
        1,
    ]
}

/// Writes each group's key and sums, and returns the number of groups. `order` sorts the rows by group.
#[kernel]
fn summary(
    groups: Pull<Group>,
    lines: Pull<Line>,
    order: Pull<usize>,
    keys: Mutable<Group>,
    sums: Mutable<[i64; 6]>,
) -> Push<usize> {
    let shipped = groups.zip(lines).gather(order).grid_filter(|(_, line)| line.shipped <= LAST_DAY);
    let add = |a: [i64; 6], b: [i64; 6]| std::array::from_fn(|n| a[n] + b[n]);
    shipped.map(|(group, line)| (group, terms(line))).reduce_by_key([0; 6], add, keys, sums)
}

fn main() -> Result<(), Box<dyn Error>> {
    let scale: f64 = std::env::args().nth(1).map_or(Ok(0.002), |scale| scale.parse())?;
    if !(0.001..=MOST_SCALE).contains(&scale) {
        return Err(format!("the scale must be from 0.001 to {MOST_SCALE}").into());
    }
    // The query does not read the table's comment column, so a small pool of text will do.
    let distributions = Distributions::static_default();
    let text = TextPool::new(1 << 16, distributions);
    let (mut groups, mut lines, mut expected) = (Vec::new(), Vec::new(), BTreeMap::<Group, [i64; 6]>::new());
    for item in
        LineItemGenerator::new_with_distributions_and_text_pool(scale, 1, 1, distributions, &text).iter()
    {
        let (quantity, price, discount, tax) =
            (item.l_quantity, item.l_extendedprice.0, item.l_discount.0, item.l_tax.0);
        let group = [item.l_returnflag.as_bytes()[0], item.l_linestatus.as_bytes()[0]];
        if item.l_shipdate.to_ymd() <= (98, 9, 2) {
            let terms = [
                quantity,
                price,
                price * (100 - discount),
                price * (100 - discount) * (100 + tax),
                discount,
                1,
            ];
            expected.entry(group).or_default().iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
        groups.push(group);
        let shipped = item.l_shipdate.to_unix_epoch();
        lines.push(Line {
            shipped,
            quantity: quantity as i32,
            price: price as i32,
            discount: discount as i16,
            tax: tax as i16,
        });
    }

    let cuda = Cuda::new()?;
    let (groups, lines) = (cuda.copy_in(&groups)?, cuda.copy_in(&lines)?);
    // There are three flags and two statuses.
    let (order, mut keys, mut sums) = (argsort(&groups)?, cuda.vector(6)?, cuda.vector(6)?);
    let count =
        cuda.capture(128, summary)?.call((&groups, &lines, &order, &mut keys, &mut sums))?.copy_out()?[0];
    let result: Vec<(Group, [i64; 6])> = keys.peek(..count)?.into_iter().zip(sums.peek(..count)?).collect();
    assert_eq!(result, expected.into_iter().collect::<Vec<_>>());

    println!(
        "flag status   quantity       base price       discounted           charge  avg qty  avg price  avg disc    count"
    );
    for ([flag, status], sums) in result {
        let ([quantity, price, discounted, charge, discount, rows], [flag, status]) =
            (sums.map(|sum| sum as f64), [flag, status].map(char::from));
        print!(
            "{flag:4} {status:6} {quantity:10} {:16.2} {:16.2} {:16.2}",
            price / 1e2,
            discounted / 1e4,
            charge / 1e6
        );
        println!(
            " {:8.2} {:10.2} {:9.2} {rows:8}",
            quantity / rows,
            price / 1e2 / rows,
            discount / 1e2 / rows
        );
    }
    Ok(())
}
