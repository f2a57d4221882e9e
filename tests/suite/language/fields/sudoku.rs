//! A backtracking solver of small sudokus, one for each thread.

use pitchstone::prelude::*;

type Board = [[Option<u8>; 4]; 4];

#[kernel]
fn allows(board: &Board, row: usize, col: usize, digit: u8) -> bool {
    let (top, left) = (row / 2 * 2, col / 2 * 2);
    !board[row].contains(&Some(digit))
        && board.iter().all(|cells| cells[col] != Some(digit))
        && !board[top..top + 2]
            .iter()
            .flat_map(|cells| &cells[left..left + 2])
            .any(|&cell| cell == Some(digit))
}

#[kernel]
fn solve(mut board: Board) -> Option<Board> {
    let (mut blanks, mut count) = ([(0, 0); 16], 0);
    for (row, cells) in board.iter().enumerate() {
        for (col, _) in cells.iter().enumerate().filter(|(_, cell)| cell.is_none()) {
            blanks[count] = (row, col);
            count += 1;
        }
    }
    let mut next = 0;
    while let Some(&(row, col)) = blanks[..count].get(next) {
        let tried = board[row][col].take().unwrap_or_default();
        board[row][col] = (tried + 1..=4).find(|&digit| allows(&board, row, col, digit));
        next = if board[row][col].is_some() { next + 1 } else { next.checked_sub(1)? };
    }
    Some(board)
}

#[test]
fn sudokus_are_solved() -> pitchstone::Result<()> {
    let board = |rows: [&[u8; 4]; 4]| rows.map(|row| row.map(|c| c.is_ascii_digit().then(|| c - b'0')));
    let puzzles = [board([b"1...", b"..2.", b".3..", b"...4"]), board([b"12..", b"..3.", b"..4.", b"...."])];
    let cuda = Cuda::new()?;
    let kernel = cuda.capture(32, kernel_fn!(|boards: Pull<Board>| boards.per_thread(solve)))?;
    let solved = kernel.call((&cuda.copy_in(&puzzles)?,))?.copy_out()?;
    assert_eq!(solved, [Some(board([b"1243", b"3421", b"4312", b"2134"])), None]);
    Ok(())
}
