//! The blocks that are still to be placed, in a tree that finds the best one within some steps.

use super::Lifetime;

/// What the unplaced blocks beneath a node have to offer at best.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Node {
    latest_first: u32,
    earliest_last: u32,
    priority: f32,
}

const EMPTY: Node = Node { latest_first: 0, earliest_last: u32::MAX, priority: -1.0 };
const ROOT: usize = 1;

/// A binary tree, in which node `k` has the children `2k` and `2k + 1`. Its second half is the blocks.
pub struct Unplaced<'a>(&'a mut [Node]);

impl<'a> Unplaced<'a> {
    /// It needs two nodes for each block, and is to be [refilled](Self::refill).
    pub fn new(nodes: &'a mut [Node]) -> Self {
        Self(nodes)
    }

    /// The Z-order of first and last steps. Blocks in this order share a subtree with those that
    /// fit where they do, so that a search can pass over most of the tree.
    pub fn comes_before(a: &Lifetime, b: &Lifetime) -> bool {
        let first_decides = (a.first ^ b.first).leading_zeros() <= (a.last ^ b.last).leading_zeros();
        if first_decides { a.first < b.first } else { a.last < b.last }
    }

    fn first_leaf(&self) -> usize {
        self.0.len() / 2
    }

    /// Makes every block unplaced, with a priority that is not negative.
    pub fn refill<'b>(&mut self, blocks: impl Iterator<Item = (&'b Lifetime, f32)>) {
        for (node, (block, priority)) in (self.first_leaf()..).zip(blocks) {
            self.0[node] = Node { latest_first: block.first, earliest_last: block.last, priority };
        }
        (ROOT..self.first_leaf()).rev().for_each(|node| self.summarise(node));
    }

    pub fn is_empty(&self) -> bool {
        self.0[ROOT].priority < 0.0
    }

    fn summarise(&mut self, node: usize) {
        let (left, right) = (self.0[2 * node], self.0[2 * node + 1]);
        self.0[node] = Node {
            latest_first: left.latest_first.max(right.latest_first),
            earliest_last: left.earliest_last.min(right.earliest_last),
            priority: self.0[self.better_child(node)].priority,
        };
    }

    fn better_child(&self, node: usize) -> usize {
        2 * node + usize::from(self.0[2 * node + 1].priority > self.0[2 * node].priority)
    }

    /// Removes the block of the highest priority that lives within these steps, and returns its number.
    pub fn take_best(&mut self, first: u32, last: u32) -> Option<usize> {
        let mut node = self.find_best(first, last)?;
        let number = node - self.first_leaf();
        self.0[node] = EMPTY;
        while node > ROOT {
            node /= 2;
            let before = self.0[node];
            self.summarise(node);
            if self.0[node] == before {
                break;
            }
        }
        Some(number)
    }

    /// Depth first and the better child first, skipping each subtree that has nothing better that fits.
    fn find_best(&self, first: u32, last: u32) -> Option<usize> {
        let (mut node, mut best, mut best_priority) = (ROOT, None, EMPTY.priority);
        loop {
            let block = self.0[node];
            if block.priority > best_priority && block.latest_first >= first && block.earliest_last <= last {
                if node < self.first_leaf() {
                    node = self.better_child(node);
                    continue;
                }
                (best, best_priority) = (Some(node), block.priority);
            }
            while node > ROOT && node != self.better_child(node / 2) {
                node /= 2;
            }
            if node == ROOT {
                return best;
            }
            node ^= 1;
        }
    }
}
