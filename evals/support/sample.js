import RandExp from 'randexp';

const FORMATS = {
  'date-time': '2027-01-02T03:04:05Z',
  date: '2027-01-02',
  uri: 'https://example.com/a?b=c+d',
  email: 'a@example.com',
  uuid: '3f2504e0-4f89-41d3-9a0c-0305e82c3301',
};

/** A value that fits a tool's schema. With `withOptional`, the object at the top has all its fields, if it has no branches. */
export function sampleOf(root, withOptional) {
  // In a path, 1 would fit both branches of "an integer or a string".
  const branchOf = (anyOf) => (anyOf.length > 0 ? [anyOf.find(({ type }) => type === 'string') ?? anyOf[0]] : []);
  function flat(written) {
    const { $ref, allOf = [], anyOf = [], ...own } = written;
    const parts = [...($ref ? [root.$defs[$ref.split('/').at(-1)]] : []), ...allOf, ...branchOf(anyOf)].map(flat);
    return [own, ...parts].reduce((all, part) => ({
      ...all,
      ...part,
      properties: {
        ...all.properties,
        ...Object.fromEntries(
          Object.entries(part.properties ?? {}).map(([name, field]) => [
            name,
            { allOf: [all.properties?.[name] ?? {}, field] },
          ]),
        ),
      },
      required: [...(all.required ?? []), ...(part.required ?? [])],
    }));
  }
  function sample(written = {}, withAll = false) {
    const schema = flat(written);
    const { properties = {}, required = [], minLength = 0, maxLength = Infinity, minItems = 1 } = schema;
    const [type = schema.items ? 'array' : required.length || Object.keys(properties).length ? 'object' : 'string'] = [
      schema.type ?? [],
    ].flat();
    if (schema.enum) return schema.enum[0];
    if (type === 'boolean') return true;
    if (type === 'integer' || type === 'number') return Math.min(schema.minimum ?? 1, schema.maximum ?? Infinity);
    if (type === 'array') return Array.from({ length: minItems }, () => sample(schema.items));
    if (type === 'object') {
      const names = new Set(withAll ? Object.keys(properties) : required);
      // It tells the branches of a union apart.
      if (properties.type) names.add('type');
      for (const name of Object.keys(properties)) if (names.size < (schema.minProperties ?? 0)) names.add(name);
      return Object.fromEntries([...names].map((name) => [name, sample(properties[name])]));
    }
    if (!schema.pattern) return FORMATS[schema.format] ?? 'a b&c=你'.padEnd(minLength, 'x').slice(0, maxLength);
    const maker = Object.assign(new RandExp(schema.pattern), {
      max: Math.max(3, minLength),
      randInt: (_least, most) => most,
    });
    return maker.gen();
  }
  return sample(root, withOptional && !root.anyOf);
}
