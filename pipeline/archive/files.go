package archive

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"example.com/backfill/pipeline"
)

// folder names and finds an archive's files.
type folder struct {
	dir   string
	codec Codec
}

// file holds the entries from oldest to newest.
type file struct {
	newest, oldest pipeline.EntryID
}

const nameFormat = "%016x-%016x"

func (d folder) path(f file) string {
	return filepath.Join(d.dir, fmt.Sprintf(nameFormat, int64(f.newest), int64(f.oldest))+d.codec.Suffix)
}

// list returns the files newest first. Spare ones are inside another too, since a join was cut short.
func (d folder) list() (files, spare []file, err error) {
	entries, err := os.ReadDir(d.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	var all []file
	for _, entry := range entries {
		var f file
		if _, err := fmt.Sscanf(entry.Name(), nameFormat, &f.newest, &f.oldest); err == nil && filepath.Base(d.path(f)) == entry.Name() {
			all = append(all, f)
		}
	}
	slices.SortFunc(all, func(a, b file) int { return cmp.Or(cmp.Compare(b.newest, a.newest), cmp.Compare(a.oldest, b.oldest)) })
	for _, f := range all {
		if len(files) > 0 && f.oldest >= files[len(files)-1].oldest {
			spare = append(spare, f)
		} else {
			files = append(files, f)
		}
	}
	return files, spare, nil
}
