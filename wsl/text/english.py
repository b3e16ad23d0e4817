"""What the caption parser knows of English, beyond its tagger."""


def _set(text: str) -> frozenset[str]:
    return frozenset(word.replace("_", " ") for word in text.split())


def _pairs(text: str) -> dict[str, str]:
    pairs = (item.replace("_", " ").partition(":") for item in text.split())
    return {first: second or first for first, _, second in pairs}


_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMERALS = {word: value for value, word in enumerate(_SMALL.split())}
NUMERALS |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
MULTIPLES = {"dozen": 12, "hundred": 100}
# Before "of", these say how many there are of what follows.
SETS = {"pair": 2, "couple": 2, "duo": 2, "trio": 3, "quartet": 4}
GROUPS = _set("""group herd flock crowd bunch pack team family row line lot number collection fleet
swarm school pile stack assortment variety multitude series set array cluster handful litter gang
pod troop horde bouquet dozen hundred thousand ton plenty selection""")
# Before "of", these are no things of their own.
ASPECTS = _set("""picture photo photograph image shot view closeup close_up snapshot portrait scene
kind type sort piece slice bit half part side front back top middle edge end bottom center centre
rear""")
# After a noun, these are that noun still: a pizza slice is pizza.
PORTIONS = _set("slice piece wedge chunk floret herd flock tip")
# A numeral before one of these measures something, and counts nothing.
UNITS = _set("""year yr month week day hour minute story storey floor level tier tiered layer lane
way door wheel wheeled legged foot feet ft inch metre meter mile pound lb kg liter litre gallon oz
piece seat seater engine speed star point dollar cent percent am pm o mph""")
MEASURES = _set("mm cm km ml cc oz lb lbs kg mg ft qt gb tb mb ghz mhz rpm")
# These report on a thing, and are none: "no evidence of a fracture" denies the fracture.
# Reports have "XXXX" where a word was blanked.
SIGNS = _set("evidence finding sign indication suggestion presence appearance xxxx")
# To deny one of these leaves its object standing: "no change of the effusion".
CHANGES = _set("""change increase decrease reduction improvement progression worsening development
growth""")
# No box can hold these. After a noun they are that noun still: "heart size" names the heart.
ABSTRACT = (
    (SIGNS - {"sign"})
    | (CHANGES - {"growth"})
    | _set("""size limit interval comparison
evaluation correlation examination exam configuration technique amount degree aspect addition
placement""")
)
SEEN = _set("""seen identified visualized visualised visible present evident apparent appreciated
demonstrated detected observed found noted shown pictured""")
# After a subject, these begin the place where it is.
PLACES = _set("of in on at within along near over under behind")

# Closed classes, by the parser's name for each.
FUNCTION_WORDS = {
    word: kind
    for kind, words in {
        "one": "a an another each every either",
        "definite": "the this my your his her its our their whose",
        "many": "these those several many few both multiple various numerous",
        "some": "some any all much more most other such",
        "versus": "versus vs",
        "not": "not n't never",
        "and": "and & plus",
        "or": "or nor",
        "to": "to",
        "subject": "i you he she it we they who which that someone somebody everyone nobody",
        "modal": "will would could should may might must does do did",
        "be": "is are was were be been being am has have had",
        "link": "of in on at with by near next beside behind under underneath beneath below above "
        "over atop inside outside into onto from for through across along alongside down up off "
        "out around between among amongst against toward towards past upon about like as while "
        "during before after within beyond amid via than but if when where because so",
        "pronoun": "him them us me itself himself herself themselves something anything nothing "
        "everything others ones mine what",
        "adverb": "there here together away outdoors indoors nearby very just also still alone "
        "ahead today yesterday tonight now too only downhill overhead upside",
    }.items()
    for word in words.split()
}

PLURALS = _pairs("""men:man women:woman people:person children:child feet:foot teeth:tooth
geese:goose mice:mouse oxen:ox cacti:cactus fungi:fungus octopi:octopus knives:knife wives:wife
leaves:leaf loaves:loaf calves:calf halves:half shelves:shelf wolves:wolf scarves:scarf hooves:hoof
thieves:thief elves:elf buses:bus busses:bus skis:ski taxis:taxi menus:menu kiwis:kiwi emus:emu
cookies:cookie brownies:brownie veggies:veggie selfies:selfie smoothies:smoothie hoodies:hoodie
movies:movie ties:tie pies:pie shoes:shoe canoes:canoe toes:toe cattle police dice:die tvs:tv""")
SAME_IN_PLURAL = _set("sheep fish deer moose bison elk buffalo aircraft salmon shrimp trout swine")
# Plural in form, for one thing.
ONE_IN_PLURAL = _set("""scissors pants jeans shorts trousers sunglasses eyeglasses goggles
binoculars headphones pliers tongs clothes pajamas overalls""")
NOT_PLURAL = _set("""lens canvas gas atlas christmas species series news asparagus mercedes
chaos abdomen specimen ramen omen""")

# Where a news-trained tagger is wrong about captions.
THINGS = _set("""bear sink monitor can fly saw tie train plant bowl sign bat mouse duck fish
sheep bench couch light dress suit coat stick bridge board boat bike ship truck bus book clock phone
leaf wave ski rose shower bathtub tub oven stove pan pot cart desk shed tent track rail tire
glove helmet drone ram seal swallow crane sail paddle brush comb hose nail drill pump mug jar
toy kite van tv lamp cake sandwich carrot apple banana pizza umbrella bottle cup fork knife spoon
chair table bed toilet microwave toaster vase dog cat bird horse cow elephant zebra giraffe car
laptop keyboard racket racquet broccoli skateboard surfboard snowboard frisbee motorcycle bicycle
building ceiling railing awning clothing duckling dumpling sibling pudding icing frosting topping
sapling seedling earring stocking lightning evening morning wedding bedding family butterfly jelly
belly lily trolley sled steed jersey bunny puppy kitty pony teddy baby lady guy kid hydrant
steer moped urinal infiltrate implant scarring thickening swelling bruising bleeding pitting
shelving flooring wiring piping""")
ACTIONS = _set("""ride watch pose smile rest jump swing walk look stand sit lie lay play run
sleep graze travel wait hold talk drive work race eat stare gaze glance lean lounge relax
hang pass cross fly float surf skate swim climb leap throw catch hit kick serve cut pull push feed
pet kiss hug dance shop cook perch roam peek peer sniff lick chase attempt use show share enjoy
move head turn land stop grab reach return display feature face point cruise glide gather""")
# At the end of a title these are its noun: "Quartz Watch", "Monitor Stand".
ACTION_OR_THING = _set("watch drive stand display rest")
ADJECTIVES = _set("""pink purple silver gold tan beige gray grey brown blue green red white black
yellow teal maroon turquoise navy blond blonde cute furry fluffy grassy snowy sandy messy lone
single double giant mini miniature antique vintage asleep right left half patchy close""")
ADJECTIVE_OR_THING = _set("orange remote adult male female vegetable teen individual safe olive")
# Before a word that may be a verb, these are its subject and not the start of a compound.
ACTORS = _set("""man woman boy girl person guy lady child kid player skier surfer skater rider
snowboarder skateboarder batter pitcher catcher gentleman toddler couple worker chef""")
# "A snow covered hill" is a hill.
ATTRIBUTES = _set("""covered filled shaped colored coloured lined topped themed powered capped
haired sized old like style""")

# A compound's last word names the thing, unless it is here. After a colon is its usual spelling.
COMPOUNDS = _pairs("""hot_dog corn_dog chili_dog prairie_dog teddy_bear gummy_bear sea_lion
sea_horse rocking_horse fire_hydrant fire_truck fire_engine fire_extinguisher traffic_light
traffic_signal stop_light stop_sign street_light street_sign parking_meter parking_lot cell_phone
remote_control wine_glass dining_table dining_room living_room coffee_table potted_plant ice_cream
french_fry hair_dryer hair_drier blow_dryer baseball_bat baseball_glove computer_mouse jet_ski
stuffed_animal trash_can garbage_can watering_can washing_machine sleeping_bag cutting_board
toilet_paper paper_towel swimming_pool palm_tree bus_stop tv_stand fruit_stand food_stand
mobile_phone train_car cable_car ski_lift ski_pole home_plate double_decker close_up
steering_wheel ferris_wheel tank_top station_wagon guinea_pig
skate_board:skateboard surf_board:surfboard snow_board:snowboard skate_boarder:skateboarder
snow_boarder:snowboarder motor_cycle:motorcycle motor_bike:motorbike air_plane:airplane
sail_boat:sailboat bath_room:bathroom bed_room:bedroom bath_tub:bathtub side_walk:sidewalk
cross_walk:crosswalk tooth_brush:toothbrush suit_case:suitcase back_pack:backpack lap_top:laptop
key_board:keyboard hand_bag:handbag cup_cake:cupcake wet_suit:wetsuit fire_place:fireplace
counter_top:countertop night_stand:nightstand arm_chair:armchair wheel_chair:wheelchair
love_seat:loveseat house_plant:houseplant smart_phone:smartphone sun_glass:sunglasses
humming_bird:hummingbird sea_gull:seagull neck_tie:necktie laptop_computer:laptop
television_set:television tv_set:tv remote_controller:remote_control pizza_pie:pizza""")
SPELLINGS = _pairs("hotdog:hot_dog teddybear:teddy_bear cellphone:cell_phone firetruck:fire_truck")
