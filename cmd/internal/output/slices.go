package output

// EmptyIfNil returns items, or an empty slice if items is nil, which JSON would encode as null.
func EmptyIfNil[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

// MapSlice returns the result of convert for each of items. It never returns nil, so JSON encodes
// an empty result as [].
func MapSlice[T, U any](items []T, convert func(T) U) []U {
	results := make([]U, len(items))
	for i, item := range items {
		results[i] = convert(item)
	}
	return results
}
