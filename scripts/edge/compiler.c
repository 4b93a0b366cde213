/* Runs beside one of Mesa's compilers, which prints its assembly as it works. Nothing is launched.
 *
 * It first prints the device's answers, as "@answer QUESTION HEX". Then it takes requests of two
 * lines, a source file and its build options, and prints "@kernel NAME WORK_GROUP LOCAL_BYTES" for each
 * kernel that it built. Every reply ends with "@done". */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_QUESTION = CL_DEVICE_TYPE, LAST_QUESTION = 0x10ff };

static cl_device_id device;
static cl_context context;
static char text[1 << 22];

static void done(void) {
    puts("\n@done");
    fflush(stdout);
}

static void print_answers(void) {
    for (cl_uint question = FIRST_QUESTION; question <= LAST_QUESTION; question++) {
        size_t size;
        if (clGetDeviceInfo(device, question, sizeof text, text, &size)) continue;
        printf("@answer %u ", question);
        for (size_t k = 0; k < size; k++) printf("%02x", (unsigned char)text[k]);
        putchar('\n');
    }
}

static void print_limits(cl_kernel kernel) {
    size_t group = 0;
    cl_ulong local = 0;
    clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_WORK_GROUP_SIZE, sizeof group, &group, NULL);
    clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local, &local, NULL);
    clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof text, text, NULL);
    printf("\n@kernel %s %zu %llu\n", text, group, (unsigned long long)local);
}

static void compile(const char *path, const char *options) {
    FILE *file = fopen(path, "r");
    if (!file) perror(path), exit(1);
    size_t size = fread(text, 1, sizeof text, file);
    fclose(file);
    const char *source = text;
    cl_program program = clCreateProgramWithSource(context, 1, &source, &size, NULL);
    cl_int status = clBuildProgram(program, 1, &device, options, NULL, NULL);
    cl_kernel kernels[64];
    cl_uint count = 0;
    if (!status) status = clCreateKernelsInProgram(program, sizeof kernels / sizeof *kernels, kernels, &count);
    for (cl_uint k = 0; k < count; k++) print_limits(kernels[k]), clReleaseKernel(kernels[k]);
    if (status) {
        if (clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL)) *text = 0;
        printf("%s\nOpenCL error %d\n", text, status);
    }
    clReleaseProgram(program);
}

int main(void) {
    cl_platform_id platform;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL) ||
        !(context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL))) {
        puts("rusticl lists no GPU");
        return 1;
    }
    print_answers();
    for (char lines[2][4096];;) {
        done();
        for (int k = 0; k < 2; k++) {
            /* Mesa's destructors would wait for a GPU that is not there. */
            if (!fgets(lines[k], sizeof *lines, stdin)) _Exit(0);
            lines[k][strcspn(lines[k], "\n")] = 0;
        }
        compile(lines[0], lines[1]);
    }
}
