# `make rpm` packs the archive of `make dist`, so that one build serves every distribution.
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w6.xzdio
%global __os_install_post %{nil}
# The private copy of libpfm4 is not for other packages.
%global __provides_exclude_from ^/usr/lib/sep/

Name:           sepctl
Version:        %{sep_version}
Release:        1
Summary:        Sampling profiler for benchmark machines
License:        GPL-3.0-or-later AND LGPL-2.1-or-later AND MIT AND BSD-3-Clause
Group:          Development/Tools
Packager:       sep maintainers <sep@example.org>
Source0:        sep-%{version}-linux-x86_64.tar.xz
ExclusiveArch:  x86_64
Recommends:     sep-dkms = %{version}-%{release}

%description
sepctl samples a program or the whole system and reports the hotspots by
process, function, source line and instruction, corrected for skid. It uses
the driver in sep-dkms where that can run, and perf_event elsewhere.

%package -n sep-dkms
Summary:        Sampling driver for the x86 performance monitoring unit (DKMS)
License:        GPL-2.0-only AND MIT
Group:          System/Kernel
BuildArch:      noarch
Requires:       dkms
Requires(posttrans): dkms
Requires(preun): dkms

%description -n sep-dkms
This kernel module programs the performance counters of Intel and AMD
processors and takes their samples for sepctl. DKMS builds it for each
installed kernel whose headers are present.

%prep
%setup -q -n sep-%{version}-linux-x86_64

%build

%install
mkdir -p %{buildroot}/usr
cp -a bin include lib share driver/usr/src driver/lib %{buildroot}/usr
chmod +x %{buildroot}/usr/lib/sep/*
strip %{buildroot}/usr/bin/sepctl
gzip -9n %{buildroot}/usr/share/man/man1/sepctl.1

# After the old package's removal, which on a reinstall is of the same version. Without the
# kernel's headers the build fails, and DKMS tries again when they come.
%posttrans -n sep-dkms
dkms install sep/%{version} || :

%preun -n sep-dkms
dkms remove --all sep/%{version} || :

%files
%license /usr/share/licenses/sepctl
%doc /usr/share/doc/sepctl
/usr/bin/sepctl
/usr/include/*
/usr/lib/sep
/usr/share/bash-completion/completions/sepctl
/usr/share/man/man1/sepctl.1.gz
/usr/share/zsh/site-functions/_sepctl

%files -n sep-dkms
%license share/licenses/sepctl/sep share/licenses/sepctl/common-licenses/GPL-2
/usr/lib/udev/rules.d/60-sep.rules
/usr/src/sep-%{version}

%changelog
* %(LC_ALL=C date -ur %{SOURCE0} '+%%a %%b %%d %%Y') %{packager} - %{version}-%{release}
- Release %{version}.
