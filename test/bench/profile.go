package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"sync"

	"github.com/google/pprof/profile"
)

// The kinds of profile. All but the first are named as in runtime/pprof.
const (
	profileCPU   = "cpu"
	profileAlloc = "allocs"
	profileMutex = "mutex"
	profileBlock = "block"
)

// profiles says what each process records. Each writes its part to Dir, and
// the parent merges the parts.
type profiles struct {
	// Files maps a kind to the file that the user asked for.
	Files map[string]string
	Dir   string
}

func (p *profiles) addFlags(flags *flag.FlagSet) {
	p.Files = map[string]string{}
	for name, kind := range map[string]string{
		"cpuprofile": profileCPU, "memprofile": profileAlloc, "mutexprofile": profileMutex, "blockprofile": profileBlock,
	} {
		flags.Func(name, "write the "+kind+" profile of this process and its children to this `file`", func(file string) error {
			p.Files[kind] = file
			return nil
		})
	}
}

// start begins this process's parts, whose samples get the tags. stop ends
// them, and does nothing when it is called again.
func (p profiles) start(tags map[string]string) (stop func() error, err error) {
	parts := map[string]*os.File{}
	for kind := range p.Files {
		if parts[kind], err = os.CreateTemp(p.Dir, kind+"-*.open"); err != nil {
			return nil, err
		}
		switch kind {
		case profileCPU:
			if err := pprof.StartCPUProfile(parts[kind]); err != nil {
				return nil, err
			}
		case profileMutex:
			runtime.SetMutexProfileFraction(5)
		case profileBlock:
			runtime.SetBlockProfileRate(10_000)
		}
	}
	return sync.OnceValue(func() (err error) {
		if parts[profileCPU] != nil {
			pprof.StopCPUProfile()
		}
		for kind, f := range parts {
			if kind == profileAlloc {
				runtime.GC() // the profile is as of the last collection
			}
			if kind != profileCPU {
				err = errors.Join(err, pprof.Lookup(kind).WriteTo(f, 0))
			}
			err = errors.Join(err, f.Close(), tagPart(f.Name(), tags))
		}
		return err
	}), nil
}

// tagPart also marks the part as whole. That of a killed process never is.
func tagPart(name string, tags map[string]string) error {
	part, err := readProfile(name)
	if err != nil {
		return err
	}
	for key, value := range tags {
		part.SetLabel(key, []string{value})
	}
	return writeProfile(name+".whole", part)
}

func (p profiles) merge() error {
	for kind, file := range p.Files {
		names, err := filepath.Glob(filepath.Join(p.Dir, kind+"-*.whole"))
		if err != nil {
			return err
		}
		parts := make([]*profile.Profile, len(names))
		for i, name := range names {
			if parts[i], err = readProfile(name); err != nil {
				return err
			}
		}
		whole, err := profile.Merge(parts)
		if err != nil {
			return fmt.Errorf("merge the %s profiles: %w", kind, err)
		}
		if err := writeProfile(file, whole); err != nil {
			return err
		}
	}
	return nil
}

func readProfile(name string) (*profile.Profile, error) {
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return profile.ParseData(data)
}

func writeProfile(name string, p *profile.Profile) error {
	f, err := os.Create(name)
	if err != nil {
		return err
	}
	return errors.Join(p.Write(f), f.Close())
}
