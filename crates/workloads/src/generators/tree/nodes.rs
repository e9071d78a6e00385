//! The shape of a tree.

use rand::RngExt;
use rand_distr::Gamma;
use stacksim_core::random;

/// The shape of Filebench's distributions of width and depth.
const FILEBENCH_GAMMA: f64 = 1.5;

/// Node 0 is the top, and each other comes after its parent.
pub(super) struct Nodes {
    parents: Vec<u32>,
    /// Every node but the top, sorted by parent, and where each parent's begin.
    children: Vec<u32>,
    first_child: Vec<u32>,
}

impl Nodes {
    fn of(parents: Vec<u32>) -> Self {
        let mut children = Vec::from_iter(1..parents.len() as u32);
        children.sort_by_key(|&node| parents[node as usize]);
        let mut first_child = vec![0; parents.len() + 1];
        parents[1..].iter().for_each(|&parent| first_child[parent as usize + 1] += 1);
        (1..first_child.len()).for_each(|node| first_child[node] += first_child[node - 1]);
        Self { parents, children, first_child }
    }

    /// Each level is wider by the same factor, and is spread evenly over the level above.
    pub fn even(count: u32, levels: u32, counts_only_leaves: bool) -> Self {
        let widths = |leaves: u32| {
            (1..=levels).map(move |level| f64::from(leaves).powf(f64::from(level) / f64::from(levels)).round() as u64)
        };
        let (mut leaves, mut high) = (if counts_only_leaves { count } else { 1 }, count);
        while leaves < high {
            let middle = leaves.midpoint(high);
            (leaves, high) =
                if 1 + widths(middle).sum::<u64>() < count.into() { (middle + 1, high) } else { (leaves, middle) };
        }
        let (mut parents, mut above) = (vec![0], 0..1);
        for width in widths(leaves) {
            // The last levels give up what is too much.
            let width = if counts_only_leaves { width } else { width.min(u64::from(count) - above.end) };
            parents.extend((0..width).map(|index| (above.start + index * (above.end - above.start) / width) as u32));
            above = above.end..above.end + width;
        }
        Self::of(parents)
    }

    /// Each directory draws a width, and a depth from which it holds leaves. The top takes subtrees until there are
    /// leaves enough. As in Filebench, the tree is the same whatever the seed.
    pub fn as_filebench(leaves: u32, levels: u32) -> Self {
        let mut random = random::stream(0, "workload/filebench-tree");
        let mut draw = |mean: f64| {
            random.sample(Gamma::new(FILEBENCH_GAMMA, mean / FILEBENCH_GAMMA).expect("the mean is above zero"))
        };
        let mean_width = f64::from(leaves).powf(f64::from(levels).recip());
        // The directories being filled, each with the number of subdirectories that it still lacks.
        let (mut parents, mut path, mut leaves_left) = (vec![0], vec![(0, u32::MAX)], leaves);
        while leaves_left > 0
            && let Some((parent, lacking)) = path.pop()
        {
            if lacking == 0 {
                continue;
            }
            path.push((parent, lacking - 1));
            let (directory, width) = (parents.len() as u32, (draw(mean_width).ceil() as u32).max(1));
            parents.push(parent);
            if path.len() + 1 >= draw(levels.into()) as usize {
                parents.extend(std::iter::repeat_n(directory, width.min(leaves_left) as usize));
                leaves_left = leaves_left.saturating_sub(width);
            } else {
                path.push((directory, width));
            }
        }
        Self::of(parents)
    }

    pub fn count(&self) -> u32 {
        self.parents.len() as u32
    }

    pub fn parent(&self, node: u32) -> Option<u32> {
        (node > 0).then(|| self.parents[node as usize])
    }

    pub fn children(&self, node: u32) -> &[u32] {
        &self.children[self.first_child[node as usize] as usize..self.first_child[node as usize + 1] as usize]
    }

    pub fn is_leaf(&self, node: u32) -> bool {
        self.children(node).is_empty()
    }

    pub fn depth_first(&self) -> Vec<u32> {
        let mut stack = vec![0];
        std::iter::from_fn(|| stack.pop().inspect(|&node| stack.extend(self.children(node).iter().rev()))).collect()
    }

    pub fn breadth_first(&self) -> Vec<u32> {
        let mut order = vec![0];
        (0..self.parents.len()).for_each(|place| order.extend(self.children(order[place])));
        order
    }
}
