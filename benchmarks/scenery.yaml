# Model-labelled concepts of everyday captions, for scenery.py. Places count as stuff.
chosen_on:
  stuff: [beach, bedroom, course, enclosure, fence, floor, forest, grass, intersection, kitchen,
    market, mountain, office, park, path, rain, restaurant, river, runway, sea, shop, shoreline,
    sidewalk, sky, snow, station, store, tarmac, track, tree, wall, wave, yard]
  things: [airplane, animal, backpack, ball, bat, bed, bench, bicycle, bottle, box, bun, bus,
    cake, candle, carriage, cat, cigarette, clock, controller, couch, cow, cup, desk, donut,
    dress, fire hydrant, frisbee, goat, handbag, helmet, hot dog, jacket, knife, lamp, laptop,
    leash, mirror, paddle, pants, person, pizza, plate, refrigerator, sandwich, screen, sheep,
    shirt, sink, ski, street sign, suitcase, sunglasses, sweater, table, teddy bear, tent, tie,
    toilet, toothbrush, tower, traffic light, train, truck, umbrella, van, wetsuit]
held_out:
  stuff: [air, airport, apartment, background, bathroom, building, bush, carpet, city, country,
    court, crosswalk, curb, dining room, dirt, driveway, field, garden, ground, hall, hay, hill,
    lake, lawn, living room, night, parking lot, pasture, patio, pavement, platform, road, room,
    sand, shore, slope, street, sunset, terminal, town, trail, walkway, water, zoo]
  things: [apple, bag, banana, basket, bear, bird, blanket, boat, book, bowl, bread, cabinet,
    camera, car, cart, chair, coat, coffee table, computer, container, device, dog, door,
    elephant, flag, fork, giraffe, glove, hat, headphones, horse, jeans, jersey, keyboard, kite,
    motorcycle, oven, pan, pastry, pen, phone, pillow, plant, pot, racket, remote, sculpture,
    shoe, shorts, sign, skateboard, skirt, snowboard, spoon, statue, stuffed animal, suit,
    surfboard, t-shirt, towel, toy, tray, tv, vase, vehicle, vest, wheel, wine glass]
