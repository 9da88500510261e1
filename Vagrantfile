# Machines to try a stack on before a real one. docs/vagrant.md has the steps.
#
#   vagrant up [debian] [ubuntu] [rocky]
#   gpurig apply @vagrant STACK --gpu "Tesla T4" --reboot

BOXES = {
  "debian" => "debian/bookworm64",
  "ubuntu" => "cloud-image/ubuntu-24.04",
  "rocky" => "rockylinux/9",
}.freeze
MEMORY = Integer(ENV.fetch("GPURIG_VM_MEMORY", 4096))
CPUS = Integer(ENV.fetch("GPURIG_VM_CPUS", 2))

# Inside another VM, /dev/kvm can exist on a CPU that cannot run it.
def emulated?
  cpu = File.exist?("/proc/cpuinfo") ? File.read("/proc/cpuinfo") : ""
  ENV.key?("GPURIG_VM_EMULATE") || !File.exist?("/dev/kvm") || (cpu.include?("lahf_lm") && cpu !~ /\b(vmx|svm)\b/)
end

Vagrant.configure("2") do |config|
  config.vm.synced_folder ".", "/vagrant", disabled: true

  BOXES.each do |name, box|
    config.vm.define name, autostart: name == "debian" do |machine|
      machine.vm.box = ENV.fetch("GPURIG_BOX_#{name.upcase}", box)
    end
  end

  config.vm.provision "shell", name: "a kernel that has headers", path: "scripts/vagrant-kernel"

  config.vm.provider "libvirt" do |libvirt|
    libvirt.memory = MEMORY
    libvirt.cpus = CPUS
    if emulated?
      libvirt.driver = "qemu"
      libvirt.cpu_mode = "custom"
      libvirt.cpu_model = "Nehalem" # the oldest that Rocky 9 runs on
    end
  end

  config.vm.provider "virtualbox" do |virtualbox|
    virtualbox.memory = MEMORY
    virtualbox.cpus = CPUS
  end
end
