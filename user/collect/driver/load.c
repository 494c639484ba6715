#include "collect/driver/load.h"

#include <errno.h>
#include <fcntl.h>
#include <sep/control.h>
#include <string.h>
#include <unistd.h>

#include "machine/installed_module.h"
#include "system/file.h"
#include "system/rights.h"

#define INSTALL "run `sudo make install-driver` in sep's source directory"

bool driver_fail_no_pmu(GError **error)
{
	return fail(
		error,
		"this machine has no PMU that it can use; use bare metal, or a virtual machine with the PMU passed through");
}

static bool fail_no_rights(GError **error)
{
	return fail(error, "it needs root or CAP_PERFMON; run under sudo");
}

/* Where the kernel found none, installing or loading the module would be wasted effort. */
bool driver_kernel_found_pmu(void)
{
	return !access("/sys/bus/event_source/devices/cpu", F_OK) ||
	       !access("/sys/bus/event_source/devices/cpu_core", F_OK) ||
	       access("/sys/bus/event_source/devices/software", F_OK);
}

static bool explain_refusal(int code, GError **error)
{
	g_autofree char *lockdown = file_text("/sys/kernel/security/lockdown");
	bool locked_down = lockdown && !strstr(lockdown, "[none]");

	if (code == EKEYREJECTED || code == ENOKEY || (code == EPERM && locked_down && !geteuid()))
		return fail(
			error,
			"Secure Boot refuses the module's signature; run `sudo mokutil --import /var/lib/dkms/mok.pub`, reboot and confirm");
	if (code == EPERM && geteuid())
		return fail(error, "loading the module needs root; run under sudo");
	if (code == EPERM)
		return fail(
			error,
			"modules cannot be loaded from here; in a container, run `modprobe sep` on the host and pass in " SEP_DEVICE_PATH);
	if (code == ENOEXEC || code == EINVAL || code == ENOENT)
		return fail(error, "the module does not fit this kernel; " INSTALL);
	return fail(error, "the module did not load (%s); `sudo dmesg` may say why",
		    g_strerror(code));
}

static bool load_module(GError **error)
{
	g_autofree char *path = installed_module_path(NULL, "sep");

	if (!path)
		return fail(error, "the module is not installed for this kernel; " INSTALL);

	int refusal = installed_module_load("sep");

	return !refusal || explain_refusal(refusal, error);
}

static bool make_device_appear(GError **error)
{
	if (!access(SEP_DEVICE_PATH, F_OK))
		return true;
	return driver_kernel_found_pmu() ? !access("/sys/module/sep", F_OK) || load_module(error)
					 : driver_fail_no_pmu(error);
}

static bool explain_closed_device(GError **error)
{
	if (errno == EACCES || errno == EPERM)
		return fail_no_rights(error);
	if (errno == ENOENT)
		return fail(error, "the module is loaded, but " SEP_DEVICE_PATH
				   " is missing; a container needs it passed in");
	return fail_errno(error, "cannot open " SEP_DEVICE_PATH);
}

int driver_open_device(GError **error)
{
	AS_ROOT;

	if (!make_device_appear(error))
		return -1;

	int device = open(SEP_DEVICE_PATH, O_RDWR | O_CLOEXEC);

	if (device < 0)
		explain_closed_device(error);
	return device;
}
