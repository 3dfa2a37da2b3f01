package main

import (
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func tierNamed(t *testing.T, name string) tier {
	for _, each := range tiers {
		if each.name == name {
			return *each
		}
	}
	t.Fatalf("no tier %s", name)
	return tier{}
}

func TestNEONWordsMatchObjdump(t *testing.T) {
	const objdump = "aarch64-linux-gnu-objdump"
	if _, err := exec.LookPath(objdump); err != nil {
		t.Skip(err)
	}
	neon := tierNamed(t, "neon")
	assembly, _, err := neon.generate()
	if err != nil {
		t.Fatal(err)
	}
	words := regexp.MustCompile(`WORD \$0x(\w+) // (.*)`).FindAllStringSubmatch(assembly, -1)
	var code []byte
	for _, word := range words {
		bits, _ := strconv.ParseUint(word[1], 16, 32)
		code = binary.LittleEndian.AppendUint32(code, uint32(bits))
	}
	path := filepath.Join(t.TempDir(), "words.bin")
	if err := os.WriteFile(path, code, 0o644); err != nil {
		t.Fatal(err)
	}
	listing, err := exec.Command(objdump, "-D", "-b", "binary", "-m", "aarch64", path).Output()
	if err != nil {
		t.Fatal(err)
	}
	decoded := regexp.MustCompile(`(?m)^ *\w+:\t\w{8} \t(.*)$`).FindAllStringSubmatch(string(listing), -1)
	if len(words) == 0 || len(decoded) != len(words) {
		t.Fatalf("objdump decoded %d of %d words", len(decoded), len(words))
	}
	for i, word := range words {
		if got := strings.Join(strings.Fields(decoded[i][1]), " "); got != word[2] {
			t.Fatalf("0x%s is %q, not %q", word[1], got, word[2])
		}
	}
}

func TestAVX2RejectsUpperRegisters(t *testing.T) {
	greedy := routine{name: "Greedy", body: func(k *kernel) {
		var vs []Vec
		for range 17 {
			vs = append(vs, k.Load(at(k.job)))
		}
		k.Store(at(k.job), k.combine(add, vs))
	}}
	avx2 := tierNamed(t, "avx2")
	if err := avx2.emit(avx2.newMachine(&avx2), greedy); err == nil {
		t.Error("the allocator found a 17th register")
	}

	avx2.registers[vectors] = 32
	m := avx2.newMachine(&avx2)
	if err := avx2.emit(m, greedy); err != nil {
		t.Fatal(err)
	}
	if _, err := m.Text(); err == nil || !strings.Contains(err.Error(), "Y16") {
		t.Errorf("Y16 gave the error %v", err)
	}
}
