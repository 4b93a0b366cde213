fn main() -> libtensor::Result<()> {
    let cx = libtensor::context()?;
    let x = cx.from_slice(&[3], &[1.0f32, 2.0, 3.0])?;
    println!("{:?}", x.mul(2.0)?.add(1.0)?.to_array::<3>()?);
    Ok(())
}
