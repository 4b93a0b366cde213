/* A view of a buffer, in elements. Past the rank, sizes are 1 and strides 0. */
typedef struct {
    int shape[6];
    int strides[6];
    int offset;
    int rank;
    int count;
    int reserved;
} tensor_metadata;

/* Where element i of the view, counted in row-major order, lies in its buffer. */
int tensor_index(tensor_metadata view, int i)
{
    int at = view.offset;
    for (int axis = view.rank - 1; axis >= 0; axis--) {
        at += i % view.shape[axis] * view.strides[axis];
        i /= view.shape[axis];
    }
    return at;
}
#line 1
