// An image that is the RGB of a camera's frame, if IS_YUV. The view `x` is then the Y plane; core's `Yuv` has the rules.
//
//   u, v                          the chroma planes, with their strides down and across in slots 0 and 1
//   SHIFT_DOWN, PHASE_DOWN        how a row of the image gives theirs; likewise _ACROSS for a column
//   FIRST_COLOUR, COLOUR_STEP     the colour of each channel
//   LUMA_GAIN ... BLUE_FROM_U     the colour space, in units of 2^-16, and its BLACK

#if IS_YUV
#define PICK_BYTE(view, indices, j) (int)view##_data[LANE(indices, j)]
#define PICK_Y(j) PICK_BYTE(x, luma_index, j)
#define PICK_U(j) PICK_BYTE(u, u_indices, j)
#define PICK_V(j) PICK_BYTE(v, v_indices, j)

// One channel of the pixel at a row and a column, whose Y lies at `luma_index` in `x`. It is from 0 to 255.
INLINE U yuv_pixel(PARAMS, I luma_index, I row, I column, I channel) {
    I down = (row + PHASE_DOWN) >> SHIFT_DOWN, across = (column + PHASE_ACROSS) >> SHIFT_ACROSS;
    I u_indices = down * u_s0 + across * u_s1, v_indices = down * v_s0 + across * v_s1;
    I colour = FIRST_COLOUR + channel * COLOUR_STEP;
    I u_gain = colour == 0 ? (I)0 : colour == 1 ? (I)(-GREEN_FROM_U) : (I)BLUE_FROM_U;
    I v_gain = colour == 2 ? (I)0 : colour == 1 ? (I)(-GREEN_FROM_V) : (I)RED_FROM_V;
    I chroma = ((I)(EACH(PICK_U)) - 128) * u_gain + ((I)(EACH(PICK_V)) - 128) * v_gain;
    return AS_U(clamp((((I)(EACH(PICK_Y)) - BLACK) * LUMA_GAIN + chroma + 32768) >> 16, (I)0, (I)255));
}
#endif
