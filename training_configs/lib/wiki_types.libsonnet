// Xu and Barbosa's refinement of the Wiki (FIGER) hierarchy: 102 types, of which 26 move.
local getLastSegment(path) = local segments = std.split(path, '/'); segments[std.length(segments) - 1];

local childrenByRoot = {
  art: 'film',
  building: 'airport hospital library restaurant sports_facility theater',
  computer: 'programming_language',
  event: 'attack election military_conflict natural_disaster protest sports_event',
  finance: 'currency',
  location: 'body_of_water bridge cemetery city country county province',
  medicine: 'drug medical_treatment symptom',
  organization: 'airline company educational_institution fraternity_sorority sports_league sports_team',
  person: 'actor architect artist athlete author coach director doctor engineer monarch musician '
          + 'politician religious_leader soldier',
  product: 'airplane car computer instrument ship spacecraft weapon',
};
local leafRoots = 'award biology body_part broadcast_network broadcast_program chemistry disease '
                  + 'food god language law living_thing time title';
local typesByNewParent = {
  '': '/broadcast/tv_channel /education/educational_degree /internet/website /livingthing/animal '
      + '/metropolitan_transit/transit_line /people/ethnicity /religion/religion',
  '/art': '/music /play /written_work',
  '/location': '/astral_body /geography/island /geography/mountain /park /rail/railway /transportation/road',
  '/organization': '/government/government /government/political_party /government_agency /military /news_agency',
  '/product': '/game /software /train',
};

local unchanged =
  ['/' + root for root in std.objectFields(childrenByRoot) + std.split(leafRoots, ' ')]
  + ['/%s/%s' % [root, child] for root in std.objectFields(childrenByRoot) for child in std.split(childrenByRoot[root], ' ')];

{ [type]: type for type in unchanged }
+ { [old]: parent + '/' + getLastSegment(old) for parent in std.objectFields(typesByNewParent) for old in std.split(typesByNewParent[parent], ' ') }
+ { '/education/department': '/organization/educational_department', '/transit': '/transit_system' }
