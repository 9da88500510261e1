# The benchmark's stack, as a careful Ansible user would write it. Its variables are in values.json.
- hosts: all
  become: true
  gather_facts: false
  vars:
    soname: "libcudnn.so.{{ cudnn.split('.')[0] }}"
    archives: [{name: toolkit, creates: bin/nvcc}, {name: cudnn, creates: include/cudnn.h}]
  tasks:
    - file: {path: "{{ item }}", state: directory}
      loop: ["{{ cuda }}", /usr/local/etc/gpurig]
    - get_url: {url: "{{ item.value.url }}", checksum: "sha256:{{ item.value.sha256 }}", dest: "/tmp/bench-{{ item.key }}"}
      loop: "{{ served | dict2items }}"
    - unarchive:
        src: "{{ ('/tmp/bench-' if served else files + '/') + item.name }}"
        remote_src: "{{ served | length > 0 }}"
        dest: "{{ cuda }}"
        extra_opts: [--strip-components=1, --no-same-owner]
        creates: "{{ cuda }}/{{ item.creates }}"
      loop: "{{ archives }}"
      notify: ldconfig
    - file: {src: "{{ cuda }}", dest: /usr/local/cuda, state: link}
    - file: {path: "{{ cuda }}/{{ item }}", mode: a+r}
      loop: [include/cudnn.h, "lib64/libcudnn.so.{{ cudnn }}"]
    - file: {src: "libcudnn.so.{{ cudnn }}", dest: "{{ cuda }}/lib64/{{ soname }}", state: link}
    - file: {src: "{{ soname }}", dest: "{{ cuda }}/lib64/libcudnn.so", state: link}
    - copy: {content: "{{ cuda }}/lib64\n", dest: /etc/ld.so.conf.d/gpurig.conf}
      notify: ldconfig
    - copy: {src: "{{ files }}/bazel", dest: /usr/local/bin/bazel, mode: "755"}
    - copy: {src: "{{ files }}/{{ item }}", dest: /usr/local/etc/gpurig/, mode: "644"}
      loop: [profile.sh, profile.fish, profile.csh]
    - blockinfile: {path: "~/{{ item }}", block: . /usr/local/etc/gpurig/profile.sh, insertbefore: BOF, create: true}
      loop: [.bash_profile, .bashrc]
      become: false
  handlers:
    - name: ldconfig
      command: ldconfig
