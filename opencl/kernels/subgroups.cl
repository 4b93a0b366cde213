// Work-group reductions within subgroups, which exchange values in registers and need no barrier.
//
//   SUBGROUPS   whether the program may use them. Their size is the compiler's choice, so a kernel asks
//               FITS_SUBGROUPS, and else goes through local memory alone
//   GROUP_SIZE  the work-items of a group, a power of two
//
// A kernel that reduces numbers its work-items by PLACE_IN_GROUP, since nothing says which local ids share a subgroup.

#if SUBGROUPS
#if defined cl_khr_subgroups && __OPENCL_C_VERSION__ >= 200
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif
#define SUBGROUP_SIZE get_max_sub_group_size()
#define PLACE_IN_GROUP (get_sub_group_id() * SUBGROUP_SIZE + get_sub_group_local_id())

// Whether so many neighbours, a power of two, are whole subgroups or half of one.
#define FITS_SUBGROUPS(reducers) (GROUP_SIZE % SUBGROUP_SIZE == 0 && 2 * (reducers) >= SUBGROUP_SIZE)

// Defines a function that gives each of `reducers` neighbours the combination of all their values.
// WITHIN combines those of a subgroup, COMBINE two, and `neutral` changes neither.
#define DEFINE_SUBGROUP_REDUCTION(name, Type, WITHIN, COMBINE, neutral)             \
    INLINE Type name(local Type *exchange, Type partial, uint reducers) {           \
        const bool is_upper = get_sub_group_local_id() >= reducers;                 \
        const uint count = reducers / SUBGROUP_SIZE, own = get_sub_group_id();      \
        Type whole = WITHIN(is_upper ? (Type)(neutral) : partial);                  \
        if (count == 0) {                                                           \
            Type upper = WITHIN(is_upper ? partial : (Type)(neutral));              \
            if (is_upper) whole = upper;                                            \
        } else if (count > 1) {                                                     \
            if (get_sub_group_local_id() == 0) exchange[own] = whole;               \
            barrier(CLK_LOCAL_MEM_FENCE);                                           \
            local const Type *wholes = exchange + (own & -count);                   \
            whole = wholes[0];                                                      \
            for (uint k = 1; k < count; k++) whole = COMBINE(whole, wholes[k]);     \
            barrier(CLK_LOCAL_MEM_FENCE);                                           \
        }                                                                           \
        return whole;                                                               \
    }
#else
#define PLACE_IN_GROUP LOCAL_ID
#endif
