//! What a recording builds on PoCL, and when. It is one test, since PoCL reads its variables once.

use libtensor::{Context, Conv2dOptions, Kind, Pool2dOptions, Result, Tensor, opencl};
use std::fs;
use std::path::Path;
use std::time::Duration;

/// The shared objects that PoCL has compiled or unpacked.
fn objects(folder: &Path) -> usize {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let count = |path: &Path| match path.is_dir() {
        true => objects(path),
        false => usize::from(path.extension().is_some_and(|extension| extension == "so")),
    };
    paths.map(|path| count(&path)).sum()
}

fn values(tensor: &Tensor<'_, f32>) -> Result<Vec<f32>> {
    let mut values = vec![0.0; tensor.shape().iter().product()];
    tensor.read(&mut values).map(|()| values)
}

/// A stem, an inverted residual block for each of the `widths`, a pool and a mean. Its weights are made on the host.
fn network<'c>(cx: &'c Context, image: &Tensor<'c, f32>, widths: &[usize]) -> Result<Tensor<'c, f32>> {
    let constant = |shape: &[usize]| {
        let weights: Vec<_> =
            (0..shape.iter().product()).map(|k| (k * 37 % 41) as f32 / 100.0 - 0.2).collect();
        cx.from_slice(shape, &weights).and_then(|tensor| tensor.set_kind(Kind::Constant).map(|()| tensor))
    };
    let conv = |x: &Tensor<'c, f32>, [filters, channels, side]: [usize; 3], stride| {
        let mut options = Conv2dOptions::default();
        (options.stride, options.padding) = ([stride; 2], [side as u32 / 2; 2]);
        options.groups = if channels == 1 { filters as u32 } else { 1 };
        x.conv2d(&constant(&[filters, channels, side, side])?, Some(&constant(&[filters])?), &options)
    };
    let mut x = conv(image, [16, 3, 3], 2)?.relu()?;
    for &width in widths {
        let wide = conv(&conv(&x, [width, 16, 1], 1)?.relu()?, [width, 1, 3], 1)?.relu()?;
        x = conv(&wide, [16, width, 1], 1)?.add(&x)?;
    }
    x.max_pool2d([2, 2], &Pool2dOptions::default())?.mean(&[2, 3], false)
}

/// A context on a CPU device, and the two folders that keep its kernels.
struct Start<'a> {
    cx: Context,
    pocl: &'a Path,
}

impl<'a> Start<'a> {
    fn new(ours: &Path, pocl: &'a Path) -> Result<Self> {
        let (cx, mut options) = (libtensor::context()?, opencl::Options::default());
        (options.device, options.cache) = (Some("pocl".into()), opencl::Cache::Folder(ours.into()));
        cx.use_device(opencl::open(&cx, &options)?)?;
        Ok(Self { cx, pocl })
    }

    /// The programs that `work` builds, and those that it loads from the cache.
    fn count<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<([u64; 2], T)> {
        let (before, result, after) = (self.cx.counters()?, work()?, self.cx.counters()?);
        Ok(([after.builds - before.builds, after.cache_loads - before.cache_loads], result))
    }

    /// Records the network and checks its first replay. Returns the counts of the recording.
    fn run(&self, [images, height, width]: [usize; 3], widths: &[usize]) -> Result<[u64; 2]> {
        let shape = [images, 3, height, width];
        let pixels: Vec<_> = (0..shape.iter().product()).map(|k| (k * 29 % 31) as f32 / 31.0).collect();
        let image = self.cx.from_slice(&shape, &pixels)?;
        let (counts, (step, result)) = self.count(|| self.cx.record(|| network(&self.cx, &image, widths)))?;
        self.cx.finish()?;
        let compiled = objects(self.pocl);
        let (later, actual) = self.count(|| step.replay().and_then(|()| values(&result)))?;
        assert_eq!((later, objects(self.pocl)), ([0, 0], compiled), "the first replay compiles");

        let host = libtensor::context()?;
        let expected = values(&network(&host, &host.from_slice(&shape, &pixels)?, widths)?)?;
        let near = |(a, b): (&f32, &f32)| (a - b).abs() < 1e-4 * b.abs().max(1.0);
        assert!(actual.iter().zip(&expected).all(near), "{actual:?} for {expected:?}");
        Ok(counts)
    }

    /// The counts of recording a softmax of equal values, and those of tuning it.
    fn tune(&self, columns: usize) -> Result<[[u64; 2]; 2]> {
        let x = self.cx.from_slice(&[2, columns], &vec![1.0f32; 2 * columns])?;
        let (recording, (step, result)) = self.count(|| self.cx.record(|| x.softmax(1)))?;
        let (tuning, ()) = self.count(|| step.tune(Duration::from_secs(600), |_, _| true))?;
        step.replay()?;
        assert_eq!(values(&result)?, vec![1.0 / columns as f32; 2 * columns]);
        Ok([recording, tuning])
    }
}

#[test]
#[allow(unsafe_code)]
fn layers_and_sizes_share_programs_which_are_ready_before_the_first_replay() -> Result<()> {
    let [ours, pocl] = &[(); 2].map(|()| tempfile::tempdir().unwrap());
    let (ours, pocl) = (ours.path(), pocl.path());
    // SAFETY: no other thread reads the environment.
    unsafe {
        std::env::set_var("POCL_CACHE_DIR", pocl);
        std::env::set_var("POCL_WORK_GROUP_SPECIALIZATION", "1");
        // With more cores, these small layers would be split along K.
        std::env::set_var("POCL_MAX_PTHREAD_COUNT", "2");
    }
    let first = Start::new(ours, pocl)?;
    let [built, _] = first.run([1, 24, 24], &[32])?;
    let compiled = objects(pocl);
    assert!(built > 0 && compiled > 0);
    assert_eq!(first.run([1, 24, 24], &[32, 32, 48, 112])?, [0, 0], "further layers");
    assert_eq!(first.run([1, 37, 50], &[32])?, [0, 0], "another image size");
    assert_eq!(first.run([3, 30, 22], &[64])?, [0, 0], "a batch");
    assert_eq!(objects(pocl), compiled);
    drop(first);

    // The library's cache is enough: its binaries hold all that PoCL compiled.
    fs::remove_dir_all(pocl).and_then(|()| fs::create_dir(pocl)).unwrap();
    let second = Start::new(ours, pocl)?;
    assert_eq!(second.run([1, 40, 40], &[32])?, [0, built]);
    assert_eq!(objects(pocl), compiled);

    // Tuning builds for the exact shape. A later start loads that program alone.
    assert_eq!(second.tune(32)?, [[1, 0], [1, 0]]);
    let third = Start::new(ours, pocl)?;
    assert_eq!(third.tune(32)?, [[0, 1], [0, 0]]);
    assert_eq!(third.tune(64)?, [[0, 1], [1, 0]]);
    Ok(())
}
