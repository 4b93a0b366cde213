//! Firmware's blocks of pixels are shorter than this processor's vectors.

use crate::support::with_context;
use libtensor_core::Result;
use libtensor_core::api::SampleOptions;

#[test]
fn a_warp_of_any_width_blends_neighbours() -> Result<()> {
    with_context(|cx| {
        let ramp = cx.from_slice(&[1, 1, 20], &core::array::from_fn::<f32, 20, _>(|at| 2.0 * at as f32))?;
        let half_a_pixel = cx.from_slice(&[2, 3], &[1.0f32, 0.0, 0.5, 0.0, 1.0, 0.0])?;
        for width in 1..20 {
            let mut blends = vec![0.0; width];
            ramp.warp(&half_a_pixel, [1, width], &SampleOptions::default())?.read(&mut blends)?;
            assert!(
                blends.iter().enumerate().all(|(at, &blend)| blend == 2.0 * at as f32 + 1.0),
                "{blends:?}"
            );
        }
        Ok(())
    })
}
